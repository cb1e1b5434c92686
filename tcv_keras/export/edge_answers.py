"""A TFLite file in place of a run, for `tcv predict` and `tcv serve`. It needs no TensorFlow."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tcv_keras.errors import InputError, option
from tcv_keras.export.edge import NO_CLASS, EdgeModel
from tcv_keras.startup import silenced
from tcv_keras.text.mail import sender_text
from tcv_keras.text.markup import placed_in_mail


def is_file_model(path: Path) -> bool:
    return path.suffix.lower() == ".tflite" and not path.is_dir()


def refuse_for_file(options: Mapping[str, object]) -> None:
    """Refuses those of the options that were given, since they need the run."""
    if name := next((name for name, value in options.items() if value is not None and value is not False), None):
        other = ", or export with it" if name in ("threshold", "min_precision") else ""
        raise InputError(
            f"{option(name)} needs a run folder, and not a TFLite file. Give {option('run')} the run{other}."
        )


class FileModel(EdgeModel):
    """Unlike its base class, which stands alone on a device, it reads mail as a run's classifier does."""

    def __init__(self, path: Path) -> None:
        try:
            with silenced():
                super().__init__(path)
                self.run(*[""] * len(self.inputs))  # The first call announces its delegate.
        except (ValueError, RuntimeError, KeyError):
            raise InputError(f"{path} is damaged, or no export of a run. Write it again with `tcv export`.") from None
        self.declines = self.threshold is not None or NO_CLASS in self.labels

    def answer(self, texts: Sequence[str]) -> tuple[np.ndarray, dict[str, Any]]:
        """The main output for one text or one pair, and the answer that `predict` gives."""
        read = [sender_text(texts[0])] if self.labels else list(texts)
        output, answer = self._run(read)
        if "entities" in answer and read[0] != texts[0]:
            answer["entities"] = placed_in_mail(answer["entities"], texts[0])
        return output, dict(zip(self.inputs, texts, strict=True)) | answer

    def stream(self, rows: Iterable[Sequence[str]], top: int = 1) -> Iterator[dict[str, Any]]:
        if top < 1 or (top > 1 and not self.labels):
            raise InputError(f"{option('top')} takes a number from 1 up, and only a classifier has runners-up.")
        for output, answer in map(self.answer, rows):
            if top > 1:
                others = np.argsort(-output, kind="stable")[1:top]
                answer["runners_up"] = [
                    {"label": self.labels[at], "probability": round(float(output[at]), 6)} for at in others
                ]
            yield answer
