"""Turns MIME and HTML into plain text, and finds that text's words again in the source.

No input raises an error, and time is linear in its length. The standard library has neither property when it parses
HTML, nested parts, or a header's parameters and encoded words, so those are read here. `export/page/markup.js` does the
same for the web page.
"""

import binascii
import bisect
import codecs
import email.parser
import email.policy
import html
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

_HEADERS = re.compile(r"(?:From .*\n)?((?:[!-9;-~]++:.*+\n?(?:[ \t].*+\n?)*+)*+)(?:\r?\n)?")
_ENVELOPE = re.compile(r"From \S++ ++(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)\b")  # A mailbox has this line above each mail.
_MAIL_HEADER = re.compile(r"from|sender|to|b?cc|reply-to|date|subject|received|in-reply-to|references|x-.*")
_ENCODED_WORD = re.compile(r"=\?([^?\s]*+)\?([bq])\?([^?]*+)\?=(?:\s++(?==\?))?", re.IGNORECASE)
_FILE_NAME = re.compile(r";\s*+(?:file)?name[*\d]*+\s*+=", re.IGNORECASE)
_NOT_UTF8 = re.compile("[\x1b\udc80-\udcff]")  # ISO 2022 has escapes, and Python keeps stray bytes as surrogates.
# Mail programs name the first set and write the second. The last four codecs are not character sets.
_CODECS = {"ascii": "", "iso8859-1": "cp1252", "gb2312": "gb18030", "euc_kr": "cp949", "shift_jis": "cp932"}
_CODECS |= dict.fromkeys(("idna", "punycode", "unicode-escape", "raw-unicode-escape"), "")
_DEEPEST_PART = 20

OPENING_TAGS = (
    *("!doctype", "!--", "html", "head", "meta", "style", "body", "div", "p", "span", "font", "table"),
    *("center", "section", "article", "blockquote", "pre", "h1", "h2", "h3", "h4", "h5", "h6", "ul", "ol", "br", "img"),
    *("a", "b", "i", "u", "strong", "em"),
)
_OPENING_TAG = re.compile(rf"\s*(?:<\?xml[^<>]*>\s*)?<(?:{'|'.join(OPENING_TAGS)})[\s/>]", re.IGNORECASE)
_ONLY_STYLE = re.compile(r"\s*<style>[^<]*+</style>\s*+\Z", re.IGNORECASE)  # Its writer is asking about it.
# A text that talks about these tags has a space before them.
_LINE_BREAK_TAG = re.compile(r"(?<!\s)<(?:br\s?/?|/div|/p)>", re.IGNORECASE)
# A tag matches even without its ">", so that no stretch of the text is searched twice.
_TAG = re.compile(
    r"""<!--|<[!?][^<>]*+>|<(/?[a-z][\w:-]*+)(?=[\s/>])((?:[^<>=]++|=\s*+(?:"[^"]*+"|'[^']*+')?)*+)(>?)""",
    re.IGNORECASE | re.ASCII,
)
_END_OF_HIDDEN = {"<!--": re.compile("-->")} | {
    name: re.compile(rf"</{name}\s*+>", re.IGNORECASE) for name in ("style", "script", "title", "xml")
}
_PARAGRAPH_TAG = re.compile(r"p|h[1-6]|hr|table|[uod]l|pre|blockquote|section|article|header|footer|address|form")
_LINE_TAG = re.compile(r"br|div|tr|li|d[td]|center|caption|figcaption")
_OTHER_TAG = re.compile(
    r"[abiqsu]|abbr|aside|big|body|button|cite|code|col|colgroup|del|details|em|fieldset|figure|font|head|html|img|ins"
    r"|kbd|label|legend|main|mark|meta|nav|nobr|noscript|option|picture|samp|script|select|small|span|strike|strong"
    r"|style|su[bp]|summary|svg|t[dht]|tbody|textarea|tfoot|thead|time|title|var|wbr|xml|\w++[:-][\w-]++"
)
_QUOTE_CLASS = re.compile(
    r"gmail_quote|yahoo_quoted|protonmail_quote|zmail_extra|moz-cite-prefix|moz-forward-container|OLK_SRC_BODY_SECTION"
    r"|mail-editor-reference-message"
)
# Outlook marks only the headers of the earlier mail, whose body follows to the end.
_OUTLOOK_QUOTE = re.compile(r"divRplyFwdMsg|border:none;\s?border-top:solid #(?:E1E1E1|B5C4DF)", re.IGNORECASE)
_EMOJI_PICTURE = re.compile(r'\balt="([^\x00-\u1fff]++)"')
_WORD = re.compile(r"[A-Za-z0-9]++|[^\s>]")


class _RawHeaders(email.policy.Compat32):
    """Leaves a header as it is written, since the standard policies fail on some broken ones."""

    def header_fetch_parse(self, name: str, value: str) -> str:
        return value


class Part(NamedTuple):
    kind: str  # This is "subject", "plain", "html", or "other" for a text such as Markdown.
    text: str


class Token(NamedTuple):
    tag: str  # An end tag starts with "/", and the text between tags has "".
    source: str  # The tag's attributes, or the text with its character references.
    start: int


def plain_text(text: str) -> str:
    """The text of a whole mail or of HTML. Any other text comes back unchanged.

    A mail's subject is the first paragraph, and the lines of quoted HTML start with "> ".
    """
    if _is_mail(text):
        return mail_text(text)
    return _html_text(text) if is_html(text) and not _ONLY_STYLE.match(text) else text


def mail_text(mail: str) -> str:
    """The subject and the body of a text that is known to be a mail."""
    texts = (_html_text(text) if kind == "html" or is_html(text) else text for kind, text in mail_parts(mail))
    return "\n\n".join(filter(None, (text.replace("\r\n", "\n").strip() for text in texts)))


def split_headers(mail: str) -> tuple[dict[str, str], str]:
    """The first header of each name, in lower case, and the body."""
    block = _HEADERS.match(mail)
    assert block is not None
    if not block[1]:  # Most texts have none, and the parser would take a third of the time that Python spends on them.
        return {}, mail[block.end() :]
    headers = email.parser.HeaderParser(policy=_RawHeaders()).parsestr(block[1].replace("\r", " ")).items()
    return {name.lower(): " ".join(value.split()) for name, value in reversed(headers)}, mail[block.end() :]


def header_text(header: str) -> str:
    """Decodes the words of a header that are written as in "=?utf-8?q?St=C3=B6rung?="."""

    def decode(word: re.Match[str]) -> str:
        if word[2] in "bB":
            return _decode(word[3], "base64", word[1])
        return _decode(word[3].replace("_", " "), "quoted-printable", word[1])

    return _ENCODED_WORD.sub(decode, _decode(header, "", ""))


def mail_parts(mail: str, depth: int = 0) -> list[Part]:
    """The subject, and then the parts that a mail program would show. Attached files are not among them."""
    headers, body = split_headers(mail)
    return [Part("subject", header_text(headers.get("subject", ""))), *_body_parts(headers, body, depth)]


def _is_mail(text: str) -> bool:
    if text.startswith("From ") and not _ENVELOPE.match(text):
        return False
    headers, _ = split_headers(text)
    if "mime-version" in headers or ("from" in headers and headers.keys() & {"message-id", "content-type"}):
        return True
    # A filled-in form has such lines too, and its other fields must not be taken for headers.
    return len(headers) > 2 and "@" in headers.get("from", "") and all(map(_MAIL_HEADER.fullmatch, headers))


def _body_parts(headers: dict[str, str], body: str, depth: int) -> list[Part]:
    content_type = headers.get("content-type", "")
    kind = content_type.partition(";")[0].strip().lower()
    if kind.startswith("multipart/") and depth < _DEEPEST_PART and (sections := _sections(body, content_type)):
        implied = {"content-type": "message/rfc822"} if kind == "multipart/digest" else {}
        children = [_body_parts(implied | own, rest, depth + 1) for own, rest in map(split_headers, sections)]
        if kind == "multipart/alternative":
            return _chosen_alternatives(children)
        return [part for parts in children for part in parts]
    is_file = depth and _FILE_NAME.search(f"{content_type} {headers.get('content-disposition', '')}")
    is_text = "/" not in kind or kind.startswith(("text/plain", "text/html", "multipart/"))
    is_other_text = not depth and not is_text and kind.startswith("text/")
    if kind != "message/rfc822" and (is_file or not (is_text or is_other_text)):
        return []
    encoding = headers.get("content-transfer-encoding", "").lower()
    if kind == "message/rfc822" and depth < _DEEPEST_PART:
        return mail_parts(_decode(body, encoding, "") if encoding == "base64" else body, depth + 1)
    text = _decode(body, encoding, _parameter(content_type, "charset"))
    return [Part("other" if is_other_text else "html" if kind.startswith("text/html") else "plain", text)]


def _chosen_alternatives(versions: list[list[Part]]) -> list[Part]:
    """The plain version of a body. The HTML follows if it has other words, as some programs write only a notice."""
    filled = [parts for parts in versions if any(part.text.strip() for part in parts)]
    filled.sort(key=lambda parts: any(part.kind == "html" for part in parts))
    if len(filled) < 2:
        return filled[0] if filled else []
    first, last = (
        {word for kind, text in parts for word in (_html_text(text) if kind == "html" else text).split()}
        for parts in (filled[0], filled[-1])
    )
    return filled[0] + filled[-1] if 2 * len(last - first) > len(last) else filled[0]


def _parameter(content_type: str, name: str) -> str:
    found = re.search(rf';\s*+{name}\s*+=\s*+(?:"([^"]*+)|([^\s;]*+))', content_type, re.IGNORECASE)
    return (found[1] or found[2] or "") if found else ""


def _sections(body: str, content_type: str) -> list[str]:
    """The sections of a multipart body, each with its own headers."""
    boundary = f"--{_parameter(content_type, 'boundary')}".rstrip()
    sections: list[list[str]] = []
    for line in body.split("\n"):
        if line.rstrip() == f"{boundary}--":
            break
        if line.rstrip() == boundary:
            sections.append([])
        elif sections:
            sections[-1].append(line)
    return ["\n".join(lines).removesuffix("\r") for lines in sections]


def _decode(text: str, transfer_encoding: str, charset: str) -> str:
    data = re.sub("[\ud800-\udc7f\udd00-\udfff]", "\ufffd", text).encode(errors="surrogateescape")
    if transfer_encoding == "base64" and not re.search(r"[^\s\w+/=]|\w \w", text, re.ASCII):
        # A mail that was cut off may end in a lone digit, which holds no whole byte.
        runs = re.sub(rb"[^A-Za-z0-9+/=]", b"", data).split(b"=")
        data = b"".join(binascii.a2b_base64(run[: len(run) - (len(run) % 4 == 1)] + b"==") for run in runs)
    elif transfer_encoding == "quoted-printable":
        data = binascii.a2b_qp(data)
    elif not _NOT_UTF8.search(text):
        charset = "utf-8"  # It is text already, whatever character set it names.
    try:
        codec = codecs.lookup(charset).name
        return data.decode(_CODECS.get(codec, codec), "replace")
    except (LookupError, ValueError):
        try:
            return data.decode()
        except UnicodeDecodeError:
            return data.decode("cp1252", "replace")


def is_html(text: str, opening_tag: re.Pattern[str] = _OPENING_TAG) -> bool:
    """Whether a text is written in HTML, and does not merely talk about tags."""
    breaks = [tag.lower() for tag in _LINE_BREAK_TAG.findall(text)]
    is_closed = re.search(r"(?:</\w+|\S<br ?/?)>$", text.rstrip()[-20:], re.IGNORECASE) is not None or "</html>" in text
    if opening_tag.match(text) and is_closed and re.search(r"</\w|<br", text, re.IGNORECASE):
        return True
    return len(breaks) > 1 and (is_closed or sum(tag.startswith("<br") for tag in breaks) > 1)


def html_tokens(source: str) -> Iterator[Token]:
    """The tags and the text between them, without comments, styles and scripts. What is never closed is text."""
    text_start = at = 0
    closable = dict(_END_OF_HIDDEN)
    while tag := _TAG.search(source, at):
        name, at = (tag[1] or tag[0]).lower(), tag.end()
        if tag[3] == "":
            continue
        if name in closable:
            if end := closable[name].search(source, at):
                at = end.end()
            else:
                del closable[name]
        yield Token("", source[text_start : tag.start()], text_start)
        if tag[1]:
            yield Token(name, tag[2], tag.start())
        text_start = at
    yield Token("", source[text_start:], text_start)


def _shown_tokens(source: str) -> Iterator[Token]:
    """The `html_tokens`, among which a word or a link that the sender put in angle brackets is text."""
    for tag, content, start in html_tokens(source):
        name = tag.removeprefix("/")
        is_known = not tag or any(names.fullmatch(name) for names in (_PARAGRAPH_TAG, _LINE_TAG, _OTHER_TAG))
        if is_known or (content[:1].isspace() and "=" in content):
            yield Token(tag, content, start)
        else:
            yield Token("", source[start : start + len(f"<{tag}{content}>")], start)


def unescape(text: str) -> str:
    """Like `html.unescape`, which fails on a number of thousands of digits."""
    return html.unescape(re.sub(r"&#\d{100,};?", "\ufffd", text))


def _html_text(source: str) -> str:
    lines: list[str] = []
    line: list[str] = []
    quote_tag, quote_depth, in_pre = "", 0, False

    def end_line(even_if_empty: bool = False) -> None:
        if words := "".join(line).split():
            lines.append("> " * (quote_depth > 0) + " ".join(words))
        elif even_if_empty and lines and lines[-1]:
            lines.append("")
        line.clear()

    for tag, content, _ in _shown_tokens(source):
        name = tag.removeprefix("/")
        starts_quote = tag == "blockquote" or (tag == "div" and _QUOTE_CLASS.search(content) is not None)
        if not tag:
            for at, piece in enumerate(unescape(content).split("\n") if in_pre else [unescape(content)]):
                if at:
                    end_line(even_if_empty=True)
                line.append(piece)
        elif name in ("td", "th"):
            line.append(" ")
        elif tag == "img" and (emoji := _EMOJI_PICTURE.search(content)):
            line.append(emoji[1])
        elif _PARAGRAPH_TAG.fullmatch(name) or _LINE_TAG.fullmatch(name):
            end_line(even_if_empty=name == "br")
            was_quoted = quote_depth > 0
            if _OUTLOOK_QUOTE.search(content):
                quote_tag, quote_depth = "", 1
            elif starts_quote and not was_quoted:
                quote_tag, quote_depth = tag, 1
            elif was_quoted and name == quote_tag:
                quote_depth += 1 if tag == name else -1
            end_line(even_if_empty=was_quoted != (quote_depth > 0) or _PARAGRAPH_TAG.fullmatch(name) is not None)
            in_pre = tag == "pre" if name == "pre" else in_pre
    end_line()
    return "\n".join(lines).strip()


def placed_in_mail(entities: list[dict[str, Any]], source: str) -> list[dict[str, Any]]:
    """Moves the entities' places from the plain text to its source. An encoded body has no such places."""
    placed = []
    for entity, span in zip(entities, places_in(source, [entity["text"] for entity in entities]), strict=True):
        start, end = span or (None, None)
        placed.append(entity | {"text": source[start:end] if span else entity["text"], "start": start, "end": end})
    return placed


def places_in(source: str, phrases: Sequence[str], start: int = 0) -> list[tuple[int, int] | None]:
    """Where phrases of the plain text stand in its source, one after the other. An encoded phrase has None."""
    words, starts, ends = _visible_words(source) if phrases else ([], [], [])
    occurrences = defaultdict(list)
    for at, word in enumerate(words):
        occurrences[word].append(at)
    places: list[tuple[int, int] | None] = []
    after, absent = bisect.bisect_left(starts, start), set()
    for phrase in phrases:
        wanted = _WORD.findall(phrase)
        candidates = occurrences[wanted[0]] if wanted and phrase not in absent else []
        for index in range(bisect.bisect_left(candidates, after), len(candidates)):
            if words[(at := candidates[index]) : at + len(wanted)] == wanted:
                after = at + len(wanted)
                places.append((starts[at], ends[after - 1]))
                break
        else:
            absent.add(phrase)
            places.append(None)
    return places


def _visible_words(source: str) -> tuple[list[str], list[int], list[int]]:
    """The words that a reader sees, and where each starts and ends in the source."""
    has_tags = re.search(r"</\w|<br", source, re.IGNORECASE)
    pieces: list[str] = []
    starts: list[int] = []
    ends: list[int] = []
    for tag, content, offset in _shown_tokens(source) if has_tags else [Token("", source, 0)]:
        name = tag.removeprefix("/")
        if tag:
            content = " " if name in ("td", "th") or _PARAGRAPH_TAG.fullmatch(name) or _LINE_TAG.fullmatch(name) else ""
        for found in re.finditer(r"&#?\w++;|&|[^&]++", content):
            start, end = offset + found.start(), offset + found.end()
            pieces.append(piece := unescape(found[0]) if has_tags else found[0])
            starts.extend(range(start, end) if piece == found[0] else [start] * len(piece))
            ends.extend(range(start + 1, end + 1) if piece == found[0] else [end] * len(piece))
    words = list(_WORD.finditer("".join(pieces)))
    return (
        [word[0] for word in words],
        [starts[word.start()] for word in words],
        [ends[word.end() - 1] for word in words],
    )
