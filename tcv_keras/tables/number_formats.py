"""Spells a workbook's number or date as its cell shows it, with English marks and names of months."""

import datetime
import decimal
import re
from typing import Any

_TOKEN = re.compile(r'"[^"]*"|\[[^\]]*\]|[\\_*].|general|am/pm|e[+-]0+|y+|m+|d+|h+|s+|.', re.IGNORECASE | re.DOTALL)
_DIGITS = ("0", "#", "?")
# The look of these built-in formats depends on the reader's country, so they are written in the ISO order.
_REGIONAL = {"mm-dd-yy": "yyyy-mm-dd", "m/d/yy h:mm": "yyyy-mm-dd hh:mm"}
_SECONDS = {"h": 3600, "m": 60, "s": 1}
_DAY_ZERO = datetime.datetime(1899, 12, 30)


def shown(value: Any, number_format: str | None) -> Any:
    """Returns a value as its cell shows it. A number stays a number without a format, or with a fraction's.

    It also stays a number if the format has conditions.
    """
    if isinstance(value, bool):
        return str(value).upper()
    if value is None or isinstance(value, str):
        return value
    sections: list[list[str]] = [[]]
    for token in _TOKEN.findall(_REGIONAL.get(number_format or "", number_format or "General")):
        if token == ";":
            sections.append([])
        else:
            sections[-1].append(token)
    if not isinstance(value, int | float):
        return str(value) if sections[0] == ["General"] else _moment(value, sections[0])
    has_condition = any(re.match(r"\[[<>=]", token) for section in sections for token in section)
    if has_condition or "/" in sections[0] or sections[0] in (["General"], ["@"]):
        return value
    if value < 0 and len(sections) > 1:
        text = _number(-value, sections[1])
    elif value == 0 and len(sections) > 2:
        text = _number(value, sections[2])
    else:
        text = ("-" if value < 0 else "") + _number(abs(value), sections[0])
    return text or value  # A format can hide its number, which must not be lost.


def _literal(token: str) -> str:
    """Returns the text of a token that is no digit: none for colours and padding, and "€" for `[$€-407]`."""
    if token.startswith("["):
        return token[2:-1].partition("-")[0] if token.startswith("[$") else ""
    return "" if token[0] in "_*" else token.strip('"').removeprefix("\\")


def _number(value: float, tokens: list[str]) -> str:
    places = [at for at, token in enumerate(tokens) if token in _DIGITS]
    if not places:
        return "".join(str(value) if token.lower() == "general" else _literal(token) for token in tokens).strip()
    point = tokens.index(".") if "." in tokens else places[-1] + 1
    whole_places, decimals = [at for at in places if at < point], [at for at in places if at > point]
    # Each comma after the last digit divides by a thousand, and each percent sign multiplies by a hundred.
    after = "".join(tokens[places[-1] + 1 :])
    number = decimal.Decimal(str(value)).scaleb(2 * tokens.count("%") - 3 * (len(after) - len(after.lstrip(","))))
    parts = ["" if token in (",", *_DIGITS) else _literal(token) for token in tokens]
    for at, token in enumerate(tokens):
        if token.lower().startswith(("e+", "e-")):
            exponent = number.adjusted() if number else 0
            number, parts[at] = number.scaleb(-exponent), f"E{exponent:+0{len(token) - 1}d}"
    with decimal.localcontext(rounding=decimal.ROUND_HALF_UP):
        whole, _, fraction = f"{number:.{len(decimals)}f}".partition(".")
    whole = whole.lstrip("0").zfill(sum(tokens[at] == "0" for at in whole_places))
    fraction = fraction.rstrip("0").ljust(sum(tokens[at] == "0" for at in decimals), "0")
    for at, digit in zip(decimals, fraction, strict=False):
        parts[at] = digit
    if "," in tokens[places[0] : min(point, places[-1])]:
        whole = re.sub(r"(?<=\d)(?=(\d{3})+$)", ",", whole)
    else:
        # Digits fill their places from the right, since a phone number's format has dashes between them.
        for at in reversed(whole_places[1:]):
            whole, parts[at] = whole[:-1], whole[-1:]
    first = whole_places[0] if whole_places else point
    parts[first] = whole + parts[first]
    return "".join(parts).strip()


def _moment(value: Any, tokens: list[str]) -> str:
    if isinstance(value, datetime.timedelta):
        moment = _DAY_ZERO + value
    elif isinstance(value, datetime.time):
        moment = datetime.datetime.combine(_DAY_ZERO, value)
    else:
        moment = datetime.datetime.fromisoformat(value.isoformat())
    codes = [token.lower() for token in tokens]
    units = {at: code.lstrip("[")[0] for at, code in enumerate(codes) if re.fullmatch(r"[ymdhs]+|\[[hms]+\]", code)}
    order = ["", *units.values(), ""]
    parts = [f"{moment:%p}" if token.lower() == "am/pm" else _literal(token) for token in tokens]
    hour = (moment.hour % 12 or 12) if "am/pm" in codes else moment.hour
    for index, (at, unit) in enumerate(units.items()):
        size = len(codes[at].strip("[]"))
        if codes[at].startswith("["):
            parts[at] = f"{int((moment - _DAY_ZERO).total_seconds() / _SECONDS[unit]):0{size}d}"
        elif unit == "y":
            parts[at] = f"{moment:%Y}" if size > 2 else f"{moment:%y}"
        elif size > 2 and unit in "md":
            parts[at] = moment.strftime({"m": ("%b", "%B"), "d": ("%a", "%A")}[unit][size > 3])
        else:
            is_minute = order[index] == "h" or order[index + 2] == "s"  # Anywhere else, "m" is the month.
            numbers = {"m": moment.minute if is_minute else moment.month, "d": moment.day, "h": hour}
            parts[at] = f"{numbers.get(unit, moment.second):0{size}d}"
    for at, digit in zip((at for at, code in enumerate(codes) if code == "0"), f"{moment:%f}", strict=False):
        parts[at] = digit
    return "".join(parts).strip()
