"""One row as one line of JSON."""

import json

# These three end a line for some readers, and JSON leaves them as they are.
_LINE_ENDS = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}


def json_line(row: object) -> str:
    return json.dumps(row, ensure_ascii=False).translate(_LINE_ENDS)
