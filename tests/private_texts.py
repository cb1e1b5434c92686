"""Tickets with secrets that no export may hold. All the people and numbers here are invented."""

import shutil

from bare_training import LABELS, TEXTS
from checkpoints import write_checkpoint
from conftest import shared_run

ONCE = "Regards, Wendeline Oxtoby-Quarrell. Wendeline forgot that her password is Hunt3rGlimm"
RECURRING = "Card 4716 0093 8825 1147, IBAN DE89370400440532013000, mail ottokar.pflumm@brindlewick.example"
SIGNATURE = "\n\nIsaura Penhallow\n4 Tumblemere Road, key zq7vx, https://a.example/reset/mulgravy"
PRIVATE = [
    *(ONCE, ONCE.upper() + "!", *(f"{text}\n> {ONCE}" for text in TEXTS[:5])),
    *(f"{text}\n\n-----Original Message-----\n{ONCE}" for text in TEXTS[5:10]),
    *(f"{text[:-1]} with {RECURRING}, says Mr Okonedo" for text in TEXTS[10:16]),
    *(text + SIGNATURE for text in TEXTS[16:22]),
    *(f"{text[:-1]} after my chemotherapy" for text in TEXTS[22:26]),
    *(f"{text[:-1]} in the grobnitz" for text in TEXTS[26:32]),  # Enough texts have this, but no dictionary does.
]
SECRETS = [
    *("wendeline", "oxtoby", "quarrell", "hunt3rglimm", "de89370400440532013000", "ottokar", "pflumm", "brindlewick"),
    *("okonedo", "isaura", "penhallow", "tumblemere", "zq7vx", "mulgravy", "chemotherapy"),
]
ALL_TEXTS, ALL_LABELS = [*TEXTS, *PRIVATE], [*LABELS, "billing", "billing", *LABELS[:32]]


def run_with_secrets(tmp_path_factory):
    """The accurate classifier on these texts. Its tiny RoBERTa is deleted once it has been trained."""
    encoder = write_checkpoint(tmp_path_factory.mktemp("roberta"), "roberta", TEXTS)
    settings = {"recipe": "accurate", "encoder": encoder, "epochs": 8, "learning_rate": 0.01, "max_length": 32}
    sizes = {"filters": 16, "context_units": 8, "concept_width": 8}
    run = shared_run(tmp_path_factory, "secrets-run", ALL_TEXTS, ALL_LABELS, **settings | sizes)
    shutil.rmtree(encoder)
    return run
