"""What to read in place of an emoji, for a tokeniser that has no piece for it."""

import functools
import itertools
import unicodedata

_BLOCKS = (range(0x231A, 0x2400), range(0x2600, 0x27C0), range(0x2B00, 0x2B56), range(0x1F300, 0x1FB00))
_FLAG_LETTERS = range(0x1F1E6, 0x1F200)
_LOOKS = (0xFE0E, 0xFE0F, *range(0x1F3FB, 0x1F400))  # These choose how an emoji is drawn, and its colour of skin.


@functools.cache
def emoji_names() -> dict[str, str]:
    """The Unicode name of each emoji and pictograph, in small letters."""
    symbols = map(chr, itertools.chain(*_BLOCKS))
    return {each: unicodedata.name(each).lower() for each in symbols if unicodedata.category(each) == "So"}


def emoji_readings() -> dict[str, str]:
    """An emoji is read as its name, and a flag as its country's code. How it is drawn is not read at all."""
    letters = {chr(point): chr(ord("a") + at) for at, point in enumerate(_FLAG_LETTERS)}
    return {each: f" {name} " for each, name in emoji_names().items()} | letters | dict.fromkeys(map(chr, _LOOKS), "")
