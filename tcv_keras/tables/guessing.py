"""The tests and look-ups with which the columns of any table are found, whether it holds examples or a taxonomy."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence

from tcv_keras.tables.cells import Row, parse_number
from tcv_keras.tables.names import name_words

_PLACEHOLDER = re.compile(r"(|v|x|_?c|var|col|column|field|unnamed:|spalte|colonne|columna)[ _]?(\d+)", re.IGNORECASE)
_METADATA_NAME = re.compile(
    r"(.+ )?(date|datetime|time|timestamp|ts|day|week|month|year|created|updated|modified|\w+ed (at|on)"
    r"|id|uuid|guid|e ?mail|address|url|link|ip|phone|telephone|zip|postcode|(postal|zip|post) code"
    r"|(ticket|order|case|account|customer|phone) (no|nr|number))|(date|time) .+"
    r"|from|sender|user|user ?name|customer|requester|reporter|((first|last|full|customer|sender) name)"
)
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_METADATA_VALUE = re.compile(
    rf"(\w+,? )?((19|20)\d\d[-/.]\d\d?([-/.]\d\d?)?|\d\d?[-/.]\d\d?[-/.](19|20)\d\d|\d\d?/\d\d?/\d\d"
    rf"|\d\d?\w{{0,2}}[-/. ]+{_MONTH}[-/ ,]+\d{{2,4}}|{_MONTH} \d\d?\w{{0,2}},? \d{{4}}|\d\d?:\d\d(:\d\d)?)"
    r"([T ,.+Z].*)?"
    r"|20\d\d[01]\d[0-3]\d|1\d{9}(\d{3}|\.\d+)?|\+\d[\d ()-]{7,}|(\d{1,3}\.){3}\d{1,3}"
    r"|(.*<)?[^@\s]+@[^@\s]+\.\w+>?|(https?://|www\.)\S+|[\da-f]{8}(-?[\da-f]{4}){4,}"
    r"|\d+\w? .+ (street|st|road|rd|avenue|ave|lane|drive)\b.*",
    re.IGNORECASE,
)


def plain_name(name: str) -> str:
    """Spells a column's name for comparing it: "Product_Name" and "productName" both become "product name"."""
    return " ".join(name_words(name))


def columns_with_names(header: Iterable[str], names: Collection[str]) -> list[int]:
    """Returns the columns whose `plain_name` is one of the `names`."""
    return [column for column, name in enumerate(header) if plain_name(name) in names]


def column_numbered(choice: str, width: int) -> list[int]:
    """Returns the column that a user means by a number counted from 1, or an empty list if there is none."""
    return [int(choice) - 1] if choice.isdecimal() and 1 <= int(choice) <= width else []


def columns_called(choice: str, header: Sequence[str], width: int, spell: Callable[[str], object]) -> list[int]:
    """Returns every column that a user may mean by a name or a number.

    An exact name is tried first, then a name that is the same once `spell` has rewritten both, and then a number.
    """
    found = [column for column, name in enumerate(header) if name == choice]
    found = found or [column for column, name in enumerate(header) if spell(name) == spell(choice)]
    return found if len(found) == 1 else column_numbered(choice, width) or found


def are_numbers(cells: Sequence[str]) -> bool:
    """Says whether most of the cells are numbers."""
    return sum(parse_number(cell) is not None for cell in cells) > len(cells) / 2


def names_metadata(words: Sequence[str]) -> bool:
    """Says whether a column's name, given as its words, is that of a time, an id, a person or an address."""
    return _METADATA_NAME.fullmatch(" ".join(words)) is not None


def are_metadata(cells: Sequence[str]) -> bool:
    """Says whether most of the cells are times, ids or addresses."""
    return sum(_METADATA_VALUE.fullmatch(cell[:100]) is not None for cell in cells) > len(cells) / 2


def holds_data(cells: list[str], below: Sequence[Row]) -> bool:
    """Says whether a cell is a number or recurs in its column, as the name of a column does not."""
    others = [row for row in below if row.cells != cells]
    return any(
        parse_number(cell) is not None or any(row.cell(column) == cell for row in others)
        for column, cell in enumerate(cells)
        if cell
    )


def are_placeholders(cells: Sequence[str]) -> bool:
    """Says whether a program numbered the columns, as in "v1,v2", "Column1,Column2" and pandas' "0,1"."""
    matches = [_PLACEHOLDER.fullmatch(cell) for cell in cells if cell]
    if not (found := [match for match in matches if match]) or len(found) < len(matches):
        return False
    numbers = [int(match[2]) for match in found]
    # Bare numbers must count from 0. Numbers after a word may count from 0 or 1, as in "v1,v2,Unnamed: 2".
    return all(0 <= number - index <= bool(found[0][1]) for index, number in enumerate(numbers))
