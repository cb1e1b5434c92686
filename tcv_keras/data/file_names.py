"""Tells the name of a file from a text, where a user may give either."""

import os
import re

_DATA_ENDING = re.compile(r"\.(csv|tsv|txt|xlsx|xlsm|xls|json|jsonl|ndjson|parquet)(\.gz)?$", re.IGNORECASE)


def names_a_file(text: str) -> bool:
    """One word such as "inbox.csv" always does. "See the attached invoice.csv" does only if there is such a file."""
    # Path.is_file would raise an error for a long text.
    return bool(_DATA_ENDING.search(text[-20:])) and (len(text.split()) == 1 or os.path.isfile(text))  # noqa: PTH113
