"""Groups a pile of texts by meaning, shows the groups on a page, and writes a sheet of the texts to label first."""

import collections
import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tcv_keras.answering.loaded_run import LoadedRun
from tcv_keras.answering.meanings import untuned_engine
from tcv_keras.data import picking
from tcv_keras.data.piles import Pile
from tcv_keras.errors import InputError, option
from tcv_keras.inference import groups
from tcv_keras.inference.drift import FAR
from tcv_keras.inference.engine import Engine
from tcv_keras.inference.verdicts import Threshold
from tcv_keras.jobs.monitor import measured_texts
from tcv_keras.jobs.source import Source
from tcv_keras.plan.settings import KnowledgeSettings
from tcv_keras.report.rendering import write_page
from tcv_keras.tables.sheets import Choices, check_sheet_path, write_sheet
from tcv_keras.text.language import ENGLISH, find_language
from tcv_keras.text.near_copies import copy_groups

_FEWEST_TEXTS, _FEWEST_DECLINED, _MOST_GROUPS = 50, 10, 100
_RANDOM_SHARE, _USUAL_RANDOM_ROWS = 1 / 6, 20
_SHOWN_TEXTS, _SHOWN_CHARACTERS = 5, 300
_LEAST_COHERENCE, _FEWEST_IN_A_SUBJECT = 0.3, 5
# A group whose centre is near one of these says too little for any class. They are model-written.
_VAGUE_TEXTS = (
    "It does not work.", "Not working.", "It is broken.", "It stopped working again.", "There is a problem.",
    "Something is wrong.", "I need help.", "Can you help me?", "I have a question.", "Any update?", "Please call me.",
    "Hello.", "Thank you.", "Okay.", "Yes.", "No.", "I do not know.", "This is urgent.",
)  # fmt: skip
_NEAR_VAGUE = 0.6


@dataclasses.dataclass(frozen=True)
class Discovery:
    """What a user asks of `discover`. `out` is the sheet, and the page lies beside it."""

    out: Path
    count: int
    groups: int | None
    kb: str | None
    encoder: str | None
    kb_columns: Mapping[str, Any]

    @property
    def page(self) -> Path:
        return self.out.with_suffix(".html")

    def check(self, data: object, overwrite: bool) -> None:
        check_sheet_path(self.out, overwrite, data)
        if self.page.is_dir() or (self.page.exists() and not overwrite):
            raise InputError(f"{self.page} exists. Choose another {option('out')}, or add {option('overwrite', True)}.")
        if self.count < _USUAL_RANDOM_ROWS or (self.groups is not None and self.groups < 1):
            raise InputError(
                f"{option('count')} must be at least {_USUAL_RANDOM_ROWS}, and {option('groups')} at least 1."
            )


def discover(pile: Pile, asked: Discovery, source: Source, run: tuple[LoadedRun, Threshold] | None) -> dict[str, Any]:
    """With a `run`, only the texts that it declines at that threshold are grouped. `source` says where lists are."""
    texts = _declined(pile, *run) if run else pile.texts
    firsts, copy_of, copies = np.unique(copy_groups(texts), return_inverse=True, return_counts=True)
    if len(firsts) < (_FEWEST_DECLINED if run else _FEWEST_TEXTS):
        found = (
            f"The model declines {len(firsts)} different texts of {pile.name}"
            if run
            else f"{pile.name} has {len(firsts)} different texts"
        )
        advice = f"Give a larger file, or a higher {option('threshold')}" if run else f"Give at least {_FEWEST_TEXTS}"
        raise InputError(f"{found}, which are too few to group. {advice}.")
    texts = [texts[at] for at in firsts]
    namer = groups.Namer(texts, _entities(texts, asked, source, run[0] if run else None))
    encoder = untuned_engine(asked.encoder, texts)
    vectors = encoder.vectors(texts)
    points = groups.smoothed(vectors)
    members = groups.grouped(points, asked.groups or min(round(len(texts) ** 0.5), _MOST_GROUPS))
    members.sort(key=lambda rows: -copies[rows].sum())
    kinds = _kinds(members, vectors, encoder, run[0]) if run else [{}] * len(members)
    found_groups = [
        {"number": number, "texts": pile.in_file(copies[rows].sum()), **kind, **namer.describe(rows.tolist())}
        | {"typical": [_shown(texts[at]) for at in groups.most_typical_first(vectors, rows)[:_SHOWN_TEXTS]]}
        for number, (rows, kind) in enumerate(zip(members, kinds, strict=True), 1)
    ]

    # A random one of the declined texts is no random one of the traffic, so no score may rest on it.
    picked = picked_rows(vectors, points, copy_of[:0] if run else copy_of, asked.count)
    sheet = [
        [texts[row], None, f"{group['number']}. {group['name']}", picked[row]]
        for group, rows in zip(found_groups, members, strict=True)
        for row in rows.tolist()
        if row in picked
    ]
    write_sheet(
        asked.out, picking.FIRST_SHEET_COLUMNS, sheet, choices=Choices(1, run[0].answerer().labels) if run else None
    )
    summary = {"texts": pile.total, **({"declined": pile.in_file(len(copy_of)), **run[1].described} if run else {})}
    summary |= {"sheet": str(asked.out), "texts_to_label": len(sheet), "page": str(asked.page)}
    at_random = collections.Counter(picked.values())[picking.AT_RANDOM]
    write_page(asked.page, "groups.html.jinja", pile=pile, summary=summary, groups=found_groups, at_random=at_random)
    return summary | {"groups": found_groups}


def picked_rows(vectors: np.ndarray, points: np.ndarray, copy_of: np.ndarray, count: int) -> dict[int, str]:
    """How each of `count` different texts was picked. `copy_of` gives the text of each row to draw from at random."""
    count, drawn = min(count, len(vectors)), np.random.default_rng(0).permutation(copy_of).tolist()
    at_random = min(max(round(_RANDOM_SHARE * count), _USUAL_RANDOM_ROWS), count // 2)
    picked = dict.fromkeys(list(dict.fromkeys(drawn))[:at_random], picking.AT_RANDOM)
    return picked | dict.fromkeys(
        groups.covering(vectors, points, list(picked), count - len(picked)), picking.AS_TYPICAL
    )


def _declined(pile: Pile, loaded: LoadedRun, threshold: Threshold) -> list[str]:
    answers = loaded.answerer(threshold).stream(zip(pile.written))
    return [text for text, answer in zip(pile.texts, answers, strict=True) if answer["reason"] not in (None, "empty")]


def _entities(
    texts: Sequence[str], asked: Discovery, source: Source, loaded: LoadedRun | None
) -> list[groups.Entities]:
    """WordNet would take a foreign word for an English one, so by default only English texts get it."""
    if loaded and asked.kb is None:
        describer = loaded.describer
    else:
        kb = asked.kb or ("wordnet" if find_language(texts) == ENGLISH else "none")
        folder = source.knowledge_folder(dataclasses.replace(KnowledgeSettings(kb), **asked.kb_columns))
        from tcv_keras.inference.entities import EntityDescriber
        from tcv_keras.knowledge.store import KnowledgeBase

        describer = EntityDescriber.of(KnowledgeBase.open(folder))
    rows = describer.describe(text[:2000] for text in texts)
    return [[(each.get("name", each["text"]), each["concept"]) for each in row["entities"]] for row in rows]


def _kinds(
    members: Sequence[np.ndarray], vectors: np.ndarray, encoder: Engine, loaded: LoadedRun
) -> list[dict[str, str]]:
    """Why the texts of each group are declined."""
    _, known_texts = measured_texts(loaded.run, loaded.run.held_out(loaded.engine))
    vague, known = encoder.vectors(_VAGUE_TEXTS), encoder.vectors(known_texts)
    familiarity = groups.familiarities(vectors, known) if len(known) > 1 else np.zeros(len(vectors))

    def kind(rows: np.ndarray) -> str:
        if np.median((vectors[rows] @ vague.T).max(axis=1)) >= _NEAR_VAGUE:
            return "vague"
        if len(rows) < _FEWEST_IN_A_SUBJECT or groups.coherence(vectors[rows]) < _LEAST_COHERENCE:
            return "mixed"
        centre = vectors[rows].mean(axis=0)
        has_known_text = (known @ centre > np.median(vectors[rows] @ centre)).any()
        return "known_subject" if has_known_text or np.median(familiarity[rows]) > FAR else "new_subject"

    return [{"kind": kind(rows)} for rows in members]


def _shown(text: str) -> str:
    return text[:_SHOWN_CHARACTERS] + "…" * (len(text) > _SHOWN_CHARACTERS)
