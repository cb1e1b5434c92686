"""From a pile to a watched inbox: `discover`, `monitor`, pooled audits and proposals for a list, over three draws.

The repairs are `repair_cafe/`. Their model learns 400 reports from before 2023, with WordNet and `things.csv`. Settings
were chosen on other draws and on the reports of 2023, and the later ones are only scored. The true labels stand in for
the person who fills in a sheet. `--parts` chooses among sheets, repairs, subjects and scale.
Each result is one JSON line.
"""

import collections
import dataclasses
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import common
import numpy as np
import polars as pl

import tcv_keras
from tcv_keras.answering.loaded_run import LoadedRun
from tcv_keras.answering.meanings import untuned_engine
from tcv_keras.data.piles import Pile
from tcv_keras.export.run_files import shipped_engine
from tcv_keras.inference import declining, groups
from tcv_keras.jobs.audits import Audits, write_audit
from tcv_keras.jobs.compare import share_routed
from tcv_keras.jobs.monitor import Monitor
from tcv_keras.jobs.source import Source, options_of, prepare
from tcv_keras.jobs.train import train_in_memory
from tcv_keras.plan.planner import make_plan
from tcv_keras.startup import optimize_graphs
from tcv_keras.tables.text_files import UNSTATED

_PILE, _LABELS, _TESTED = 3000, 300, 3000
_STEADY_SAMPLES, _AUDIT_DRAWS, _AUDIT_ROWS, _ACCEPTED = 7, 20, 50, 25
_PRECISIONS = (0.6, 0.7, 0.8)

optimize_graphs(False)  # The commands do the same.


@dataclasses.dataclass(frozen=True)
class Draw:
    data_dir: Path
    folder: Path
    seed: int

    def read(self, name: str) -> pl.DataFrame:
        """The file's rows in this draw's random order."""
        return pl.read_csv(self.data_dir / name).sample(fraction=1, shuffle=True, seed=self.seed)

    def repairs(self, first_year: int, last_year: int) -> pl.DataFrame:
        return self.read("repair_cafe/texts.csv").filter(
            pl.col("date").str.slice(0, 4).cast(int).is_between(first_year, last_year)
        )

    def fit(self, rows: pl.DataFrame, name: str, **settings: Any) -> tcv_keras.TrainedModel:
        classes, out = sorted(set(rows["label"])), self.folder / name
        return tcv_keras.fit(
            rows["text", "label"], classes=classes, seed=self.seed, data_dir=self.data_dir, out=out, **settings
        )


def accuracy_from(draw: Draw, rows: pl.DataFrame, test: pl.DataFrame) -> float:
    """Both kinds of sheet get the list of their classes, without which a class of one text would be refused."""
    source = Source(rows, data_dir=draw.data_dir, classes=sorted(set(rows["label"])))
    with options_of(None, {"seed": draw.seed}) as options:
        dataset, facts = prepare(source, options)
        engine = shipped_engine(train_in_memory(source, dataset, make_plan(options, facts)), dataset.train)
    answers = np.array(engine.task.labels)[engine.outputs(test["text"].to_list()).argmax(axis=1)]
    return float(np.mean(answers == test["label"].to_numpy()))


def sheets(draw: Draw) -> Iterator[tuple[str, dict[str, Any]]]:
    early = draw.repairs(0, 2022)
    piles = {
        name: (draw.read(f"{name}/train.csv"), draw.read(f"{name}/test.csv")) for name in ("banking77", "clinc150")
    }
    for name, (rows, test) in (piles | {"repairs": (early, early[_PILE:])}).items():
        pile, test, out = rows[:_PILE], test[:_TESTED], draw.folder / f"{name}.jsonl"
        tcv_keras.discover(pile[["text"]], out, _LABELS, data_dir=draw.data_dir)
        truth = pile.select(pl.col("text").str.strip_chars(), "label").unique("text", keep="first")
        sheet = pl.read_ndjson(out).drop("label").join(truth, "text", maintain_order="left")
        texts, labels = pile["text"].to_list(), pile["label"].to_numpy()
        members = groups.grouped(groups.smoothed(untuned_engine(None, texts).vectors(texts)), len(set(labels)))
        purity = sum(collections.Counter(labels[own]).most_common(1)[0][1] for own in members) / len(labels)
        arms = {"from_sheet": sheet["text", "label", "picked"], "from_random": pile[:_LABELS]["text", "label"]}
        yield name, {"purity": purity} | {arm: accuracy_from(draw, own, test) for arm, own in arms.items()}


def false_alarms(model: tcv_keras.TrainedModel, same: pl.DataFrame) -> dict[str, int]:
    size = min(len(same) // _STEADY_SAMPLES, 1000)
    verdicts = [model.monitor(same[at * size : (at + 1) * size][["text"]])["verdict"] for at in range(_STEADY_SAMPLES)]
    return {"false_alarms": verdicts.count("changed"), "steady_samples": len(verdicts), "texts_a_sample": size}


def subjects(draw: Draw) -> Iterator[tuple[str, dict[str, Any]]]:
    """A tenth of the traffic is three classes that the model has never learned."""
    rows = draw.read("banking77/train.csv")
    is_new = pl.col("label").is_in(rows["label"].unique().sort().sample(3, seed=draw.seed).implode())
    is_learned = pl.int_range(pl.len()).over("label") < 10
    model, same = draw.fit(rows.filter(is_learned & ~is_new), "bank"), rows.filter(~is_learned & ~is_new)
    traffic = pl.concat([same[:1800], rows.filter(is_new)[:200]])
    found, new_texts = model.monitor(traffic[["text"]]), {text.strip()[:100] for text in traffic.filter(is_new)["text"]}
    declined = tcv_keras.discover(traffic[["text"]], draw.folder / "declined.csv", run=model, threshold=0.8)["groups"]

    def of_new_classes(found: list[dict[str, Any]]) -> list[int]:
        """How many of these groups have a most typical text of a new class, and how many there are."""
        return [sum(group["typical"][0][:100] in new_texts for group in found), len(found)]

    figures = {"verdict": found["verdict"], "new_groups": of_new_classes(found["new_groups"])}
    figures["new_subjects"] = of_new_classes([group for group in declined if group["kind"] == "new_subject"])
    yield "banking77", figures | false_alarms(model, same)


def audits(draw: Draw, loaded: LoadedRun, later: pl.DataFrame) -> dict[str, Any]:
    """Each draw pools a sheet from each quarter of 2024, and is judged on all that year's routed texts."""
    threshold, columns, quarters = loaded.threshold(0.5, None), tcv_keras.Columns(label="none"), []
    for _, rows in later.group_by(pl.col("date").str.to_date().dt.quarter(), maintain_order=True):
        pile = Pile.read(rows[["text"]], columns, UNSTATED)
        quarters.append((pile, Monitor(loaded, threshold, pile).answers, rows["label"].to_list()))
    answers, labels = ([each for quarter in quarters for each in quarter[part]] for part in (1, 2))
    given, probability = (np.array([answer[key] for answer in answers]) for key in ("label", "probability"))
    is_right, is_routed = given == np.array(labels), np.not_equal(given, None)
    rng, holds, real = np.random.default_rng(draw.seed), 0, collections.defaultdict(list)
    for _ in range(_AUDIT_DRAWS):
        paths = [draw.folder / f"audit-{number}.jsonl" for number in range(len(quarters))]
        for path, (pile, own, truth) in zip(paths, quarters, strict=True):
            order = rng.permutation(len(own))
            shuffled = dataclasses.replace(
                pile, texts=[pile.texts[at] for at in order], rows=[pile.rows[at] for at in order]
            )
            write_audit(loaded, threshold, shuffled, [own[at] for at in order], path, _AUDIT_ROWS)
            sheet = pl.read_ndjson(path)
            sheet.with_columns(label=pl.Series([truth[line - 1] for line in sheet["line"]])).write_ndjson(path)
        pooled = Audits.read(loaded, paths)
        low, high = pooled.precision(threshold)["interval"]
        holds += low <= is_right[is_routed].mean() <= high
        common_only = declining.Evidence.of(loaded.task, pooled.answers, pooled.floor)
        shown = np.flatnonzero(common_only.precisions() >= _PRECISIONS[0])
        at = shown[-1] if len(shown) else common_only.precisions().argmax()
        for name, chosen in (
            ("common", common_only.threshold(at)),
            ("by_class", pooled.threshold_for(_PRECISIONS[0])[0]),
        ):
            own = is_routed & (probability >= [dict(chosen.by_class).get(label, chosen.probability) for label in given])
            real[name].append((is_right[own].mean(), own.mean()))
    found = {f"{name}_precision_and_share": np.mean(own, axis=0).round(3).tolist() for name, own in real.items()}
    return {"true_precision": float(is_right[is_routed].mean()), "intervals_that_hold": int(holds)} | found


def routed(model: tcv_keras.TrainedModel, rows: pl.DataFrame) -> list[float]:
    """The largest share of the rows that one threshold routes at each of `_PRECISIONS`."""
    outputs = model.predict_proba(rows["text"].to_list())
    is_right = np.array(model.labels)[outputs.argmax(axis=1)] == rows["label"].to_numpy()
    return [round(share_routed(outputs.max(axis=1), is_right, precision), 3) for precision in _PRECISIONS]


def repairs(draw: Draw) -> Iterator[tuple[str, dict[str, Any]]]:
    early, later, folder = draw.repairs(0, 2022), draw.repairs(2024, 2024), draw.data_dir / "repair_cafe"
    kb, data_dir = f"wordnet,{folder / 'things.csv'}", f"--data_dir={draw.data_dir}"
    model = draw.fit(early[:400], "repairs", kb=kb)
    found = model.monitor(later[:2000][["text"]])
    yield "monitor", {name: found[name] for name in ("verdict", "auroc")} | false_alarms(model, early[400:])
    yield "audits", audits(draw, LoadedRun(model.run), later)

    draw.repairs(2023, 2023)[["text"]].write_csv(pile := draw.folder / "pile.csv")
    sheet, tested = draw.folder / "proposals.csv", draw.repairs(2024, 9999)[:_TESTED]
    run_command("kb", "check", f"--kb={kb}", f"--data={pile}", f"--run={model.run}", f"--out={sheet}", data_dir)
    pl.read_csv(sheet)[:_ACCEPTED].with_columns(accept=pl.lit("yes")).write_csv(sheet)
    shares = {"as_trained": routed(model, tested)}
    for name, more in (("proposals", sheet), ("own_list", folder / "own_list.csv")):
        shares[name] = routed(model.update(f"{kb},{more}", draw.folder / name, data_dir=draw.data_dir), tested)
    yield "routed", {"precisions": _PRECISIONS} | shares


def run_command(*arguments: str) -> dict[str, float]:
    """Its CPU time and peak memory. A small process starts it, since a child counts its parent's memory."""
    script = "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], check=True, stdout=s.DEVNULL); "
    script += "print(*r.getrusage(r.RUSAGE_CHILDREN)[:3])"
    command = [sys.executable, "-c", script, sys.executable, "-m", "tcv_keras", *arguments]
    user, system, kilobytes = map(float, subprocess.check_output(command, env=os.environ).split())
    return {"cpu_seconds": user + system, "peak_mb": kilobytes * 1024 / 1e6}


def scale(draw: Draw) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each text joins two reports, so that few are alike."""
    texts = draw.read("repair_cafe/texts.csv")["text"]
    model = draw.fit(draw.repairs(0, 2022)[:400], "for-scale", kb="none")
    for count in (20_000, 200_000):
        first, second = (texts.sample(count, with_replacement=True, seed=seed) for seed in (0, 1))
        pl.DataFrame({"text": first + " " + second}).write_csv(pile := draw.folder / f"{count}.csv")
        out = f"--out={draw.folder / f'sheet-{count}.csv'}"
        yield (
            "discover",
            {"texts": count} | run_command("discover", f"--data={pile}", out, f"--data_dir={draw.data_dir}"),
        )
        yield "monitor", {"texts": count} | run_command("monitor", f"--data={pile}", f"--run={model.run}")


def main() -> None:
    options = common.arguments(__doc__, parts="sheets,repairs,subjects,scale", draws=3)
    for part in (part for part in (sheets, repairs, subjects, scale) if part.__name__ in options.parts):
        for seed in range(1 if part is scale else options.draws):
            with tempfile.TemporaryDirectory() as folder:
                for name, figures in part(Draw(options.data_dir, Path(folder), seed)):
                    common.report(name, part=part.__name__, draw=seed, **figures)


if __name__ == "__main__":
    main()
