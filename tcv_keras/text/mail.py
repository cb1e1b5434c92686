"""How stored runs of format 3 read a mail: without headers, HTML, quoted replies or a signature.

It is only for those runs, which must answer as they did. Its rules delete text, so newer runs use `markup.plain_text`.
"""

import itertools
import re

from tcv_keras.text.english import FUNCTION_WORDS
from tcv_keras.text.markup import html_tokens, is_html, mail_parts, unescape

_HEADER = re.compile(r"(?:From .*\n)?((?:[\w-]+:.*\n(?:[ \t].*\n)*){3,}+)\r?\n")
_MAIL_HEADERS = re.compile(r"^(?:mime-version|message-id|received|content-type|date|to):", re.IGNORECASE | re.MULTILINE)
_OPENING_TAG = re.compile(r"\s*<(?:!doctype|\?xml|html|head|meta|style|body|div|p|span|font|table)[\s>]", re.IGNORECASE)
_BLOCKS = {"p", "div", "br", "tr", "li", "hr", "table", "blockquote", "pre", "h1", "h2", "h3", "h4", "h5", "h6"}
_SIGNATURE_CLASS = re.compile(r"""(?:^|\s)(?:id|class)\s*=\s*(?:"[^"]*|'[^']*|[^\s=]*)signature""", re.IGNORECASE)

_WROTE = r"wrote|schrieb|a écrit|escribió|ha scritto|schreef|escreveu|skrev|napisał(?:\(a\)|a)?|написал(?:\(а\)|а)?"
# "On Monday, 2 March, Ann wrote:" has a date or an address, and mail programs may wrap it.
_ATTRIBUTION = re.compile(rf"(?=.*(?:\d{{4}}|\d:\d\d|@)).*\b(?:{_WROTE})\b(?:[^:]{{0,120}})?:$", re.IGNORECASE)
_DATED = re.compile(r"(?:On|Am|Le|El|Il|Op|Em|Den) .*\d")
_TIME_OR_ADDRESS = re.compile(r"\d:\d\d|@")
_ORIGINAL = re.compile(
    r"-{2,} ?(?:original message|ursprüngliche nachricht|message d'origine|mensaje original) ?-{2,}$", re.I
)
_FROM = re.compile(r"\*?(?:From|Von|De|Da|Van|Från|Od) ?:")
_TO = re.compile(r"\*?(?:To|Cc|An|À|Para|A|Aan|Till|Do) ?:")
_SENT = re.compile(r"\*?(?:Sent|Gesendet|Envoyé|Enviado(?: el)?|Inviato|Verzonden|Skickat|Wysłano) ?:")
_DATE = re.compile(r"\*?(?:Date|Datum|Fecha|Data) ?:")
_FIELD = re.compile("|".join(each.pattern for each in (_FROM, _TO, _SENT, _DATE, _ORIGINAL)) + r"|_{8,}$", re.I)
_FORWARDED = re.compile(
    r"[> -]*(?:(?:begin )?forwarded message|(?:anfang der )?weitergeleiteten? nachricht|(?:début du )?message transféré"
    r"|(?:inicio del )?mensaje reenviado|messaggio inoltrato|doorgestuurd bericht) ?:?[ -]*$",
    re.IGNORECASE,
)
_POINTS_BELOW = re.compile(
    r"^(?:fwd?|wg|tr|rv):|\b(?:below|forward(?:ing|ed)|fyi|(?:this|our|a) (?:customer|client)|this one|contact form"
    r"|weitergeleitet|unten|ci-dessous|abajo)\b",
    re.IGNORECASE,
)
# A note made of these words and function words says nothing about the request.
_COVERING_WORDS = frozenset(
    re.findall(
        r"\w+",
        "hi hello dear team please pls help handle look see take check advise assist deal care reply answer any update "
        "news follow following still waiting again reminder thanks asap urgent bitte übernehmen info ansehen merci",
    )
)
_BANNER = re.compile(r"\W*(?:caution|warning|external)\b.{0,40}\be-?mail\b.{0,40}\b(?:outside|external)\b", re.I)
_DISCLAIMER = re.compile(
    r"(?:confidentiality notice|disclaimer|this (?:e-?mail|message)\b.{0,80}\b(?:confidential|privileged)\b"
    r".{0,200}\bintended|please consider the environment)\b",
    re.IGNORECASE,
)
_GREETING = re.compile(r"(?:hi|hello|hey|dear|good \w+|hallo|bonjour|hola)(?: [\w.]+){0,3}[,.!:]?$", re.IGNORECASE)
_CLOSING = re.compile(
    r"(?i:(?:with )?(?:kind(?:est)?|best|warm(?:est)?) (?:regards|wishes)|regards|thanks (?:and|&) regards"
    r"|(?:many )?thanks|thanks in advance|thank you|cheers|all the best|best(?=,)"
    r"|(?:yours )?(?:sincerely|faithfully|truly)"
    r"|(?:mit freundlichen|viele|beste) grü(?:ß|ss)en?|(?:bien )?cordialement|saludos|un saludo|cordiali saluti"
    r"|met vriendelijke groet(?:en)?)(?:[,.!]?|(?P<name>,(?: [A-Z][\w.-]*){1,3}))$"
)
_CONTACT = re.compile(r"(?:^|\| )(?:tel|phone|mobile|mob|fax|[tmp])\b[.:]* ?\+?[\d( ]{3}|www\.|\w@\w", re.IGNORECASE)
_DEVICE = re.compile(
    r"(?:sent from (?:my (?:ip|android|galaxy|samsung|huawei|pixel|mobile|phone|smartphone)\w*(?: \w+){0,2}"
    r"|(?:yahoo )?(?:mail|outlook) for \w+)|get outlook for \w+)\.?$",
    re.IGNORECASE,
)
_POSTSCRIPT = re.compile(r"(?:p\.? ?s|also|btw|by the way|one more thing)\b", re.IGNORECASE)
_LONGEST_MARKER = 300  # A longer line is prose, and searching it would be slow.
_LONGEST_SIGNATURE = 8
_FEWEST_OWN_WORDS = 2


def sender_text(text: str) -> str:
    """The part that the sender wrote. It is the `text` itself unless that shows signs of being mail."""
    if "\n" not in text and "<" not in text:
        return text
    body = _body(text)
    if is_html(body, _OPENING_TAG):
        body = _html_text(body)
    lines = [line.strip() for line in body.splitlines()]
    kept = [line for line in lines if len(lines) == 1 or not (_DEVICE.match(line) or _BANNER.match(line))]
    kept = _without_signature(_without_quotes(kept))
    if kept == lines and body == text:
        return text
    return "\n".join(filter(None, kept)) or "\n".join(filter(None, lines)) or text


def _body(text: str) -> str:
    """The subject and the body of a whole message, as in an .eml file."""
    header = _HEADER.match(text)
    if not header or not re.search(r"(?im)^from:.*@", header[1]) or not _MAIL_HEADERS.search(header[1]):
        return text
    subject, *parts = mail_parts(text)
    plain, html = ([part.text for part in parts if part.kind == kind] for kind in ("plain", "html"))
    body = "\n".join(plain).strip() or _html_text("".join(html))
    return f"{subject.text}\n{body}"


def _html_text(source: str) -> str:
    """Writes HTML as plain mail would have it, with ">" before a quoted line and "--" before a signature."""
    parts, quote_depth = [], 0
    for tag, content, _ in html_tokens(source):
        name = tag.removeprefix("/")
        if not tag:
            parts.append(unescape(content).replace("\n", " "))
        elif tag == name != "br" and not quote_depth and _SIGNATURE_CLASS.search(content):
            parts.append("\n--\n")
        if name == "blockquote":
            quote_depth = max(quote_depth + (1 if tag == name else -1), 0)
        if name in _BLOCKS:
            parts.append("\n> " if quote_depth else "\n")
        elif name in ("td", "th"):
            parts.append(" ")
    return "\n".join(" ".join(line.split()) for line in "".join(parts).split("\n") if line.strip("> \xa0"))


def _without_quotes(lines: list[str]) -> list[str]:
    """Leaves out an earlier mail, unless the sender only passes that on or asks about it."""
    for at in range(len(lines)):
        if not (marker := _marker_length(lines[at : at + 5])):
            continue
        above, below = lines[:at], lines[at + marker :]
        if not at and _FROM.match(lines[0]):  # These are the headers of a pasted mail.
            continue
        is_quoted = next(filter(None, below), "").startswith(">")
        own = [*above, *(line for line in below if is_quoted and not line.startswith(">"))]
        own = [line for line in own if not line or line.strip("_")]
        # Only an answer says who wrote the earlier mail. Outlook puts the same headers above a forwarded one.
        is_answer = not any(each.match(lines[at].lstrip("> ")) for each in (_FROM, _ORIGINAL))
        note = "\n".join(own[: _signature_start(own, 0)])
        if not _FORWARDED.match(lines[at]) and _says_something(note) and (is_answer or not _POINTS_BELOW.search(note)):
            return own
        earlier = (line.lstrip("> ") for line in below)
        return [*above[: _signature_start(above, 0)], *(line for line in earlier if not _FIELD.match(line))]
    return lines


def _marker_length(lines: list[str]) -> int:
    """How many of the first `lines` say that an earlier mail starts here. A ">" alone does not say so."""
    if len(lines[0]) > _LONGEST_MARKER:
        return 0
    first, *following = (line[:_LONGEST_MARKER].lstrip("> ") for line in lines)
    if _FORWARDED.match(first) or _ORIGINAL.match(first):
        return 1
    if _FROM.match(first):
        sent, date, to = (any(map(field.match, following)) for field in (_SENT, _DATE, _TO))
        return int(sent or (date and to and "@" in first))
    for length in (1, 2) if _DATED.match(first) else (1,):
        line = " ".join([first, *following][:length])
        is_quoted = next(filter(None, lines[length:]), "").startswith(">")
        if _ATTRIBUTION.match(line) and (is_quoted or (_DATED.match(line) and _TIME_OR_ADDRESS.search(line))):
            return length
    return 0


def _says_something(note: str) -> bool:
    words = re.findall(r"\w+", "\n".join(itertools.filterfalse(_GREETING.match, note.splitlines())).lower())
    return sum(word not in FUNCTION_WORDS and word not in _COVERING_WORDS for word in words) >= _FEWEST_OWN_WORDS


def _without_signature(lines: list[str]) -> list[str]:
    """A signature never starts before the first thing that is said, and a postscript stays."""
    first = next((at for at, line in enumerate(lines) if line and not _GREETING.match(line)), len(lines))
    start = _signature_start(lines, first + 1)
    postscript = next((at for at in range(start, len(lines)) if _POSTSCRIPT.match(lines[at])), len(lines))
    return [*lines[:start], *itertools.takewhile(lambda line: not _DISCLAIMER.match(line), lines[postscript:])]


def _signature_start(lines: list[str], earliest: int) -> int:
    """Finds a disclaimer, a name below "--" or "Kind regards", or a name above a job and a phone number."""
    filled = [at for at, line in enumerate(lines) if line]
    for place, at in enumerate(filled):
        if at < earliest:
            continue
        line, *following = (lines[each][:_LONGEST_MARKER] for each in filled[place : place + _LONGEST_SIGNATURE])
        closing = _CLOSING.match(line)
        if closing or line == "--":
            is_signed = bool(following) and _is_name(following[0], len(following) == 1)
            if is_signed or (closing and closing["name"] and not following):
                return at
        elif _DISCLAIMER.match(line):
            return at
        elif _is_full_name(line) and (not at or not (lines[at - 1] or lines[filled[place - 1]].endswith(":"))):
            card = list(itertools.takewhile(lambda each: _CONTACT.search(each) or _is_name(each), following))
            if card and (not at or any(map(_CONTACT.search, card)) or any(map(_DISCLAIMER.match, following))):
                return at
    return len(lines)


def _is_name(line: str, is_last: bool = False) -> bool:
    """Whether a line can be in a signature: it has a few words before any mark, and is no sentence."""
    words = re.split(r"[|,(–—]| - ", line)[0].split()
    if line == "--" or not words or len(words) > 4 or line.endswith(("?", "!", ":")):
        return line == "--"
    is_capitalised = words[0][0].isupper() and words[-1][0].isupper()
    is_sentence = re.search(r"\b[a-z]+\.$|, [a-z]+ [a-z]+ ", line)
    return not is_sentence and (is_capitalised or (is_last and len(words) == 1))


def _is_full_name(line: str) -> bool:
    words = line.split("|")[0].split()
    return 1 < len(words) < 4 and all(word.istitle() and word.rstrip(".").replace("-", "").isalpha() for word in words)
