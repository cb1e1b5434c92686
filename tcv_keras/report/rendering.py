"""Fills in a page's template. Whatever a user wrote stays text."""

from pathlib import Path
from typing import Any

import jinja2

from tcv_keras.files.writing import staged


def write_page(path: Path, template: str, **values: Any) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("tcv_keras.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = environment.get_template(template).render(**values)
    with staged(path) as draft:
        draft.write_text(page, encoding="utf-8", errors="replace")  # Texts can hold lone surrogates.
