"""What a user asked to export, checked without TensorFlow."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tcv_keras.errors import InputError, option
from tcv_keras.export.web_runtime import find_packages
from tcv_keras.plan.options import check_declining, threshold_parts

DEFAULT_MAX_BYTES = 4096  # The graph drops the padding first, so a short text does not pay for the limit.
_MAX_BYTES_RANGE = range(16, 2**24 + 1)  # Each end of a text that is cut keeps at least one character.
_DEFAULT_NAMES = {"saved_model": "saved_model", "tflite": "model.tflite", "web": "web"}


@dataclasses.dataclass(frozen=True)
class Request:
    """`max_bytes` is set for the portable form only, and `web_packages` only for a page with its own runtime."""

    format: str
    out: Path
    quantise: bool
    max_size_mb: float | None
    max_bytes: int | None
    web_packages: Path | None
    overwrite: bool
    arguments: dict[str, Any]  # With these, `TrainedModel.export` makes the same export of an updated run.

    @classmethod
    def of(
        cls,
        run: Path,
        out: str | Path | None,
        format: str | None,
        quantize: str,
        max_size_mb: float | None,
        portable: bool,
        max_bytes: int | None,
        web_runtime: str | Path | None,
        threshold: float | str | None,
        min_precision: float | None,
        title: str | None = None,
        description: str | None = None,
        example: str | Sequence[str] | None = None,
        overwrite: bool = False,
    ) -> "Request":
        """Takes the flags of `tcv export`, and refuses one that would have no effect."""
        check_declining(threshold, min_precision)
        format = format or ("tflite" if portable or str(out).lower().endswith(".tflite") else "saved_model")
        if format not in _DEFAULT_NAMES or quantize not in ("int8", "none"):
            raise InputError(
                f"{option('format')} takes saved_model, tflite or web, and {option('quantize')} takes int8 or none."
            )
        portable = portable or format == "web"
        tflite, web = option("format", "tflite"), option("format", "web")
        examples = [example] if isinstance(example, str) else list(example or ())
        wording = {"title": title, "description": description, "example": examples}
        for flag, is_idle, use in (
            ("max_size_mb", max_size_mb is not None and format == "saved_model", f"{tflite} or web"),
            ("portable", portable and format == "saved_model", tflite),
            ("max_bytes", max_bytes is not None and not portable, f"{option('portable', True)} or {web}"),
            ("web_runtime", web_runtime is not None and format != "web", web),
            *((name, bool(text) and format != "web", web) for name, text in wording.items()),
        ):
            if is_idle:
                raise InputError(f"{option(flag)} is for {use}. Leave it out, or change the format.")
        if portable and max_bytes is None:
            max_bytes = DEFAULT_MAX_BYTES
        if max_bytes is not None and max_bytes not in _MAX_BYTES_RANGE:
            raise InputError(
                f"{option('max_bytes')} takes a whole number from {_MAX_BYTES_RANGE[0]} to {_MAX_BYTES_RANGE[-1]}."
            )
        # A portable file has its own name, because programs that use the run's model.tflite could not run it.
        name = "portable.tflite" if portable and format == "tflite" else _DEFAULT_NAMES[format]
        packages = None if web_runtime is None else find_packages(Path(web_runtime).expanduser())
        target = Path(out).expanduser() if out else run / name
        max_bytes = max_bytes and int(max_bytes)
        numbers = {"max_size_mb": max_size_mb, "min_precision": min_precision}
        arguments = {"format": format, "quantize": quantize, "portable": bool(portable), "max_bytes": max_bytes}
        arguments |= {name: None if number is None else float(number) for name, number in numbers.items()}
        common, by_class = (None, {}) if threshold is None else threshold_parts(threshold)
        arguments["threshold"] = threshold if by_class else common
        arguments |= {"web_runtime": packages and str(packages)} | {
            name: text for name, text in wording.items() if text
        }
        return cls(format, target, quantize == "int8", max_size_mb, max_bytes, packages, overwrite, arguments)
