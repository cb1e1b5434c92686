"""Reads the mails of an .eml file, an mbox file or a Maildir folder as records, each with its text and main headers."""

import contextlib
import mailbox
import re
from collections.abc import Iterator
from pathlib import Path

from tcv_keras.errors import InputError
from tcv_keras.tables.text_files import Dialect, format_suffix, open_bytes, open_text
from tcv_keras.text.markup import header_text, mail_text, split_headers

_COLUMNS = ("from", "to", "date", "subject", "message-id")
_FIRST_HEADER = re.compile(rb"(?:\xef\xbb\xbf)?\s*+(?:From .*\n)?>?[A-Za-z][\w.-]*:")
# A line of a body may start with "From " too. The line between two mails has a time, or else headers below it.
_NEW_MAIL = re.compile(rb"From (?:\S+ +\w{3},? .*\d:\d\d|.*\n(?:[\w.-]+:.*\n(?:[ \t].*\n)*+){2})")


def is_mail_source(path: Path) -> bool:
    """Whether the path holds mail. Thunderbird's mailboxes have no ending, and Apple Mail exports a folder."""
    if path.is_dir():
        return (path / "mbox").is_file() or all((path / name).is_dir() for name in ("cur", "new", "tmp"))
    if suffix := format_suffix(path):
        return suffix in (".eml", ".mbox", ".mbx")
    with open_bytes(path) as stream:
        return _NEW_MAIL.match(stream.read(1000)) is not None


def mail_records(path: Path, dialect: Dialect) -> Iterator[dict[str, str]]:
    for content in _mails(path, dialect):
        # Each part of a mail names its own character set, so the bytes that are not UTF-8 are kept for later.
        mail = re.sub(r"\r\n?", "\n", content.decode("utf-8-sig", "surrogateescape")).lstrip()
        headers, _ = split_headers(mail)
        names = [*_COLUMNS, *headers.keys() & {"x-gmail-labels"}]
        columns = {name.removeprefix("x-").replace("-", "_"): header_text(headers.get(name, "")) for name in names}
        yield columns | {"text": mail_text(mail)}


def _mails(path: Path, dialect: Dialect) -> Iterator[bytes]:
    if (path / "cur").is_dir():
        folder = mailbox.Maildir(path, create=False)
        yield from (folder.get_bytes(key) for key in sorted(folder.keys()) if not key.startswith("."))
    elif format_suffix(path) != ".eml":
        yield from _mbox_mails(path / "mbox" if path.is_dir() else path)
    else:
        with open_bytes(path) as stream:
            content = stream.read()
        if not _FIRST_HEADER.match(content):  # An editor has saved it, perhaps in UTF-16.
            with open_text(path, dialect) as text:
                content = text.read().encode()
        yield content


def _mbox_mails(path: Path) -> Iterator[bytes]:
    with open_bytes(path) as stream:
        start = stream.read(1000)
    # `mailbox` would silently skip whatever comes before the first such line, and knows no other end of a line.
    if path.suffix.lower() == ".gz" or not re.match(rb"\s*\Z|[\r\n]*From [^\r\n]*\r?\n", start):
        raise InputError(
            f'{path} does not start with a "From " line, as a mailbox does. Unpack it, or export it again.'
        )
    pieces: list[bytes] = []
    with contextlib.closing(mailbox.mbox(path, create=False)) as box:
        for key in box.iterkeys():
            piece = box.get_bytes(key, from_=True)
            if pieces and _NEW_MAIL.match(piece):
                yield b"\n".join(pieces)
                pieces = []
            pieces.append(re.sub(rb"(?m)^>(?=>*From )", b"", piece))  # That mark is an escape, and no quote.
    if pieces:
        yield b"\n".join(pieces)
