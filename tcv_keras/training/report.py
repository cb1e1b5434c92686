"""report.html: one offline page about a run."""

from pathlib import Path
from typing import Any


def write_report(
    path: Path,
    config: dict[str, Any],
    metrics: dict[str, Any],
    history: list[dict[str, float]],
    details: dict[str, Any] | None,
) -> None:
    path.write_text(str(metrics))
