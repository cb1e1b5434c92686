"""The defaults name WordNet and pretrained models, so tiny ones are put where those are looked for first."""

from bare_training import TEXTS
from checkpoints import write_checkpoint
from small_knowledge import WORDNET

from tcv_keras.plan.defaults import PINNED_REVISIONS


def stand_in_downloads(folder):
    """Writes them into the folder, and returns the environment variables that lead there."""
    wordnet = folder / "nltk_data" / "corpora" / "wordnet"
    wordnet.mkdir(parents=True)
    for name, content in WORDNET.items():
        (wordnet / name).write_text(content)
    for name, commit in PINNED_REVISIONS.items():
        model = folder / "hub" / f"models--{name.replace('/', '--')}"
        for part in ("refs", f"snapshots/{commit}"):
            (model / part).mkdir(parents=True)
        (model / "refs" / "main").write_text(commit)
        write_checkpoint(model / "snapshots" / commit, "mpnet", TEXTS)
        (model / "snapshots" / commit / "tokenizer_config.json").write_text("{}")
    return {"NLTK_DATA": str(folder / "nltk_data"), "HF_HUB_CACHE": str(folder / "hub")}
