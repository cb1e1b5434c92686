"""Writes mpnet.json: what the transformers library makes of the tiny MPNet of checkpoints.py.

It needs torch and transformers, which nothing else here does:

    PYTHONPATH=tests python tests/encoders/references/mpnet.py
"""

import json
import tempfile
from pathlib import Path

import torch
import transformers
from checkpoints import write_checkpoint

TEXTS = [
    "The printer is not working.",
    "Naïve CAFÉ, isn't it? 3.5 €20 🙂 東京",
    "x",
    # Over 128 pieces, so that every bucket of distances is used, in both directions, and the last is overrun.
    "The router is not printing, qzjxkvwyfgbhmp0123456789. " * 9,
]


def rounded(states):
    return states.double().numpy().round(5).tolist()


with tempfile.TemporaryDirectory() as folder, torch.no_grad():
    write_checkpoint(Path(folder), "mpnet", TEXTS)
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_file=f"{folder}/tokenizer.json")
    model, loading = transformers.MPNetModel.from_pretrained(folder, add_pooling_layer=False, output_loading_info=True)
    assert not any(loading.values()), loading  # Every weight has the name and shape that a real MPNet gives it.
    cases = []
    for text in TEXTS:
        ids = tokenizer(text)["input_ids"]
        _, first, last = (states[0] for states in model.eval()(torch.tensor([ids]), output_hidden_states=True)[-1])
        places = sorted({0, 1, len(ids) // 2, len(ids) - 1})
        means = {"first_block_mean": rounded(first.mean(0)), "mean": rounded(last.mean(0))}
        cases.append({"text": text, "ids": ids, "places": places, "states": rounded(last[places]), **means})

versions = json.dumps({"transformers": transformers.__version__, "torch": torch.__version__})
lines = ",\n".join(map(json.dumps, cases))
Path(__file__).with_suffix(".json").write_text(f'{{"versions": {versions}, "cases": [\n{lines}\n]}}\n')
