"""How the README's run routes requests at a threshold of 0.8: bare, wrapped in other text, and about added products.

The requests in `requests.csv` and the wrappings are model-labelled. Settings were chosen on the bare requests, and on
none of these wrappings. The texts of no class are CLINC150's test texts. Each result is one JSON line.
"""

import csv
import random
import statistics
import tempfile
from collections.abc import Sequence
from pathlib import Path

import common

import tcv_keras
from tcv_keras.startup import optimize_graphs

EXAMPLES = Path(__file__).parents[1] / "examples"
THRESHOLD, ADDED = 0.8, 40
WRAPPINGS = {
    "bare": "{}",
    "chat transcript": "[09:14] Bot: Welcome! How can we help?\n[09:14] Visitor: hi\n[09:15] Visitor: {}\n"
    "[09:15] Bot: An agent will join shortly.",
    "ticket header": "Ticket 48213 was created\nPriority: Normal\nStatus: Open\nAssignee: Unassigned\n\n{}\n\n"
    "View this ticket in the portal.",
    "voicemail": "You have a new voicemail, 0:42 long.\n\nTranscript:\n{}\n\nTranscripts may contain errors.",
    "small talk": "Hope you all had a lovely weekend. We were away at the coast with the children.\n\n{}\n\n"
    "No rush, and say hello to Tom for me!",
    "issue template": "### Describe the problem\n\n{}\n\n### Steps to reproduce\n\n_No response_\n\n"
    "### Checklist\n\n- [x] I have searched the existing issues",
    "log lines": "{}\n\n2026-03-02 11:04:17 INFO worker started pid=4410\n"
    "2026-03-02 11:04:19 WARN retry 2 of 5\n2026-03-02 11:04:25 ERROR job 77 failed with code 3",
    "survey": "How likely are you to recommend us? 4\nHow did you hear about us? A friend\nAnything else?\n{}",
    "advertisement": "{}\n\n--\nGreenfield Garden Centre\nSpring sale: all roses half price until Sunday!\n"
    "Follow us for planting tips.",
    "German signature": "{}\n\nMit freundlichen Grüßen\nJonas Weber\nWeber Bau GmbH, Hauptstraße 12, 50667 Köln\n"
    "Amtsgericht Köln, HRB 12345",
    "forwarded": "FYI, see below.\n\n---------- Forwarded message ---------\nFrom: Lee Park <lee@example.com>\n"
    "Date: Tue, 3 Mar 2026\nSubject: help\n\n{}",
}
ABOUT_A_PRODUCT = ("My {} is not working.", "I have a problem with {}.")


def rows_of(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8", newline="") as stream:
        return list(csv.DictReader(stream))


def routed(model: tcv_keras.TrainedModel, texts: Sequence[str], labels: Sequence[str | None]) -> float:
    answers = model.predict(texts, threshold=THRESHOLD)
    return statistics.mean(answer["label"] == label for answer, label in zip(answers, labels, strict=True))


def added_products(model: tcv_keras.TrainedModel, public: str, folder: Path, seed: int) -> float:
    """The share routed of plain requests about invented products, each of which has the category of a listed one."""
    rng, listed = random.Random(seed), rows_of(EXAMPLES / "products.csv")
    syllables = [start + vowel for start in ("b", "dr", "k", "l", "m", "qu", "r", "t", "v", "z") for vowel in "aeiou"]
    names = ("".join(rng.sample(syllables, 3)).title() + rng.choice("nrx") for _ in range(ADDED))
    added = [(name, listed[at]["category"]) for at, name in enumerate(names)]
    with (file := folder / "products.csv").open("w", encoding="utf-8", newline="") as stream:
        csv.writer(stream).writerows([("product", "category"), *(row.values() for row in listed), *added])
    teams = {"phone": "phones", "printer": "printing", "router": "network", "subscription": "billing"}
    texts = [request.format(name) for name, _ in added for request in ABOUT_A_PRODUCT]
    labels = [teams.get(category, "audio") for _, category in added for _ in ABOUT_A_PRODUCT]
    return routed(model.update(kb=f"{public}{file}", out=folder / "updated"), texts, labels)


def trial(seed: int, data_dir: Path) -> dict[str, float]:
    requests, figures = rows_of(Path(__file__).with_name("requests.csv")), {}
    strangers = [row["text"] for row in rows_of(data_dir / "clinc150" / "out_of_scope_test.csv")]
    for public in ("", "wordnet,"):
        with tempfile.TemporaryDirectory() as scratch:
            folder, kb = Path(scratch), f"{public}{EXAMPLES / 'products.csv'}"
            model = tcv_keras.fit(EXAMPLES / "tickets.csv", kb=kb, seed=seed, out=folder / "run", data_dir=data_dir)
            figures[f"added products, {public}list"] = added_products(model, public, folder, seed)
            for name, wrapping in WRAPPINGS.items() if public else ():
                texts = [wrapping.format(row["text"]) for row in requests]
                figures[name] = routed(model, texts, [row["label"] for row in requests])
            if public:
                figures["no class, answered"] = 1 - routed(model, strangers, [None] * len(strangers))
    return figures


def main() -> None:
    options = common.arguments(__doc__, seeds=3)
    optimize_graphs(False)  # The commands do the same.
    trials = [trial(seed, options.data_dir) for seed in range(options.seeds)]
    for name in trials[0]:
        values = [each[name] for each in trials]
        common.report(name, mean=statistics.mean(values), spread=statistics.stdev(values) if len(values) > 1 else None)


if __name__ == "__main__":
    main()
