"""Measures the zoo, and records the commit and the processor with each figure. All of it takes more than a day.

What is finished is noted in `runs/`, and an interrupted training resumes, so the same command goes on where it
stopped. The commit is the last one that changed the package, the benchmarks or an entry's flags.
"""

import argparse
import dataclasses
import fnmatch
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

import cpuinfo
import generate

from tcv_keras.files.writing import write_json
from tcv_keras.runs.run import PROGRESS

ZOO, ROOT = generate.ZOO, generate.ZOO.parent
RUNS = ROOT / "runs"
_SOURCES = ("tcv_keras", "benchmarks", "models/*/train.flags")


def provenance() -> dict[str, str]:
    def git(*arguments: str) -> str:
        return subprocess.check_output(["git", *arguments, "--", *_SOURCES], cwd=ROOT, text=True).strip()

    if git("status", "--porcelain"):
        sys.exit("Commit your changes first, so that the figures can name the code that gave them.")
    processor = cpuinfo.get_cpu_info()
    return {
        "commit": git("log", "-1", "--format=%h"),
        "processor": f"{processor['brand_raw']} (family {processor.get('family')}), {os.cpu_count()} cores",
    }


@dataclasses.dataclass(frozen=True)
class Measuring:
    """`measured` is the commit and the processor, and `data` has the flag --data_dir if it was given."""

    measured: dict[str, str]
    data: list[str]

    def entry(self, name: str) -> None:
        run, folder = self._train(name), ZOO / name
        metrics = json.loads((run / "metrics.json").read_bytes())
        write_json(folder / "metrics.json", metrics | {"measured": self.measured})

    def script(self, name: str, command: str) -> None:
        """Keeps the JSON lines that a benchmark prints."""
        if self._note_of(name).get("job") != self._job(command):
            self._train_runs_named_in(command)
            lines = [json.loads(line) for line in python(*shlex.split(command), *self.data).splitlines()]
            write_json(RUNS / f"{name}.json", {"job": self._job(command), "lines": lines})
        result = {"command": f"python {command}", "measured": self.measured, "lines": self._note_of(name)["lines"]}
        write_json(ZOO / "results" / f"{name}.json", result)

    def _train(self, name: str) -> Path:
        """Trains as the entry's flagfile says, unless that is done."""
        flagfile, run, note = ZOO / name / "train.flags", RUNS / name, RUNS / f"{name}.json"
        job = self._job(flags := flagfile.read_text("utf-8"))
        if self._note_of(name).get("job") != job:
            for progress in list(run.glob(f"**/{PROGRESS}")):  # What other code began must not be resumed.
                shutil.rmtree(progress)
            write_json(note, {"job": job})
        if not (self._note_of(name).get("is_trained") and run.exists()):
            self._train_runs_named_in(flags)
            python("-m", "tcv_keras.train", f"--flagfile={flagfile}", f"--out={run}", "--overwrite", *self.data)
            write_json(note, {"job": job, "is_trained": True})
        return run

    def _train_runs_named_in(self, flags: str) -> None:
        for name in dict.fromkeys(re.findall(r"runs/([\w-]+)", flags)):
            self._train(name)

    def _job(self, command: str) -> list[str]:
        """All that a figure depends on. Earlier work is used again only if this is the same."""
        return [command, *self.data, *self.measured.values()]

    def _note_of(self, name: str) -> dict[str, Any]:
        note = RUNS / f"{name}.json"
        return json.loads(note.read_bytes()) if note.exists() else {}


def python(*arguments: str) -> str:
    return subprocess.check_output([sys.executable, *arguments], cwd=ROOT, text=True)


def scripts() -> dict[str, str]:
    variants = {
        "default": "",
        "small": "--recipe=small",
        "accurate": "--recipe=accurate",
        "tf-idf": "--peer=tf-idf",
    }
    if os.environ.get("PEERS_PYTHON"):  # These peers need PyTorch.
        variants["minilm"] = "--peer=minilm"
        variants |= {peer: f"--peer={peer} --draws=1" for peer in ("setfit-minilm", "setfit-e5")}
    few_labels = {
        f"few-{name}-{variant}": f"benchmarks/few_labels.py --sets={name} {flags}".strip()
        for name in generate.FEW_LABELS
        for variant, flags in variants.items()
    }
    return few_labels | {
        "sick-text-ids": "benchmarks/text_ids.py --task=sick --seeds=5",
        "imdb-text-ids": "benchmarks/text_ids.py --task=imdb --seeds=1",
        "skip-gram": "benchmarks/skip_gram.py",
        "unseen-text": "benchmarks/unseen_text.py --run=runs/imdb-default,runs/imdb-wordnet",
        "fasttext": "benchmarks/fasttext_peer.py",
        "teaching": "benchmarks/teaching.py",
        "lists-small": "benchmarks/lists.py --recipe=small",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=["*"], help="Entries and results, or patterns such as 'sick-*'.")
    parser.add_argument("--data_dir", type=Path, help="A folder with the benchmarks' original files.")
    options = parser.parse_args()
    data = [f"--data_dir={options.data_dir.resolve()}"] if options.data_dir else []
    entries = sorted(file.parent.name for file in ZOO.glob("*/train.flags"))
    RUNS.mkdir(exist_ok=True)
    for pattern in options.names:
        names = fnmatch.filter([*entries, *scripts()], pattern)
        if not names:
            parser.error(f"Nothing is named {pattern}. There are {', '.join([*entries, *scripts()])}.")
        for name in names:
            print(name, file=sys.stderr, flush=True)
            measuring = Measuring(provenance(), data)
            try:
                if name in entries:
                    measuring.entry(name)
                else:
                    measuring.script(name, scripts()[name])
            except subprocess.CalledProcessError:
                sys.exit(f"Measuring {name} failed. The same command goes on from there.")
    generate.write_pages()


if __name__ == "__main__":
    main()
