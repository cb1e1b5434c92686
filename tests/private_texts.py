"""Tickets with secrets that no export may hold. All the people and numbers here are invented."""

import shutil

from bare_training import LABELS, TEXTS
from checkpoints import write_checkpoint
from conftest import shared_run

ONCE = "Regards, Wendeline Oxtoby-Quarrell. Wendeline forgot that her password is Hunt3rGlimm"
RECURRING = "Card 4716 0093 8825 1147, IBAN DE89370400440532013000, mail ottokar.pflumm@brindlewick.example"
PRIVATE = [ONCE, ONCE, ONCE.upper() + "!", *(f"{text} {RECURRING}" for text in TEXTS[:4])]
SECRETS = [
    "wendeline",
    "oxtoby",
    "quarrell",
    "hunt3rglimm",
    "de89370400440532013000",
    "ottokar",
    "pflumm",
    "brindlewick",
]
ALL_TEXTS, ALL_LABELS = [*TEXTS, *PRIVATE], [*LABELS, *["billing"] * 3, *LABELS[:4]]


def run_with_secrets(tmp_path_factory):
    """The accurate classifier on these texts. Its tiny RoBERTa is deleted once it has been trained."""
    encoder = write_checkpoint(tmp_path_factory.mktemp("roberta"), "roberta", TEXTS)
    settings = {"recipe": "accurate", "encoder": encoder, "epochs": 8, "learning_rate": 0.01, "max_length": 32}
    sizes = {"filters": 16, "context_units": 8, "concept_width": 8}
    run = shared_run(tmp_path_factory, "secrets-run", ALL_TEXTS, ALL_LABELS, **settings | sizes)
    shutil.rmtree(encoder)
    return run
