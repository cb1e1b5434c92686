"""Reads the benchmarks' line files, which circulate in Windows-1252 and in UTF-8."""

from pathlib import Path

# NLTK converted MR as Latin-1, which turned Windows-1252's dashes and quotes into control characters,
# and it blanked 0x85. Reading the original the same way, then repairing both, treats the copies alike.
_REPAIRS = {code: bytes([code]).decode("cp1252", "ignore") for code in range(0x80, 0xA0)} | {0x85: " "}


def read_lines(path: Path) -> list[str]:
    """Returns the lines that are not blank, stripped."""
    data = path.read_bytes()
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError:
        text = data.decode("latin-1")
    lines = (line.strip() for line in text.translate(_REPAIRS).split("\n"))
    return [line for line in lines if line]
