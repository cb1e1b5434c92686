"""Checks that reading mail and HTML takes linear time, on texts that repeat a few random pieces of markup."""

import random
import sys
import time
from collections.abc import Callable

from tcv_keras.text.mail import sender_text
from tcv_keras.text.markup import places_in, plain_text

HEAD = "From: ann@example.com\nTo: help@example.com\nMIME-Version: 1.0\n"
FRAMES = [
    "{}",
    "<p>x</html>{}",
    "<div {}>x</div>",
    HEAD + "{}\n\nx",
    HEAD + "Subject: {}\n\nx",
    HEAD + "Content-Type: text/plain; {}\n\nx",
    HEAD + "Content-Type: multipart/mixed; boundary=b\n\n{}",
    HEAD + "Content-Type: text/html\nContent-Transfer-Encoding: quoted-printable\n\n{}",
    HEAD + "Content-Type: text/plain; charset=punycode\nContent-Transfer-Encoding: base64\n\n{}",
]
PIECES = [
    *"<>&;\"'=\n\r :@-_aA9",
    *["<a ", "<a b='", "<p>", "<br>", "<blockquote>", "<pre>", "<style>", "</style ", "<!--", "<!", "&#", "&a", " id="],
    *["=?utf-8?q?", "?=", "\n--b\n", "X: y\n", "\n ", "Thanks\n", "Ann Lee\n", "On 1 May 2026 Bo wrote:\n", "; name"],
    "Content-Type: message/rfc822\n\n",
]
READERS: dict[str, Callable[[str], object]] = {
    "plain_text": plain_text,
    "sender_text": sender_text,
    "places_in": lambda source: places_in(source, ["a A", "a"] * (len(source) // 100)),
}
SHORT, LONG = 4_000, 64_000


def seconds_a_character(read: Callable[[str], object], frame: str, unit: str, length: int) -> float:
    source = frame.format(unit * (length // len(unit)))
    start = time.process_time()
    read(source)
    return (time.process_time() - start) / length


if __name__ == "__main__":
    draw = random.Random(0)
    units = PIECES + ["".join(draw.choices(PIECES, k=draw.randint(2, 4))) for _ in range(40)]
    is_linear = True
    for name, read in READERS.items():
        cases = [(frame, unit) for frame in FRAMES for unit in units]
        slowest = sorted(cases, key=lambda case: seconds_a_character(read, *case, SHORT))[-30:]
        times = [[seconds_a_character(read, *case, length) for length in (SHORT, LONG)] for case in slowest]
        growth, cost = max(long / short for short, long in times), max(long for _, long in times)
        # Quadratic time would make each character cost 16 times as much.
        is_linear &= growth < 4
        print(f"{name}: at most {cost * 1e6:.1f} µs a character, and {growth:.1f} times that of a short text")
    sys.exit(not is_linear)
