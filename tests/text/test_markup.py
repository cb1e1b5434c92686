"""MIME and HTML become text, nothing that a sender wrote is lost, and any other text is left alone."""

import html.entities
import json
import random
import shutil
import subprocess
from email.message import EmailMessage

import pytest
from conftest import ROOT
from exporting import need

from tcv_keras.text.mail import sender_text
from tcv_keras.text.markup import placed_in_mail, places_in, plain_text

HEAD = "From: ann@example.com\nTo: help@example.com\nDate: Monday\n"
BASE64 = "Content-Transfer-Encoding: base64\n\nS2l2byBsZWFrcw==\n"


def mail(body, *others, subject="Störung", **content):
    message = EmailMessage()
    message["From"], message["Subject"] = "ann@example.com", subject
    message.set_content(body, **content)
    for method, part, options in others:
        getattr(message, method)(part, **options)
    return message


CONVERTED = [
    ("<p>One</p><p>Two<br>three &amp; caf&eacute;</p>", "One\n\nTwo\nthree & café"),
    ("<div>One</div><div>two</div><div><br></div><div>Three</div>", "One\ntwo\n\nThree"),
    ("One<br><br>Thanks,<br>Ann", "One\n\nThanks,\nAnn"),
    ("<h1>Title</h1><ul><li>a<li>b</ul>", "Title\n\na\nb"),
    ("<table><tr><td>Product</td><td>Ki<b>vo</b></td></tr><tr><th>Fault</th></tr></table>", "Product Kivo\nFault"),
    ("<html><title>t</title><style>p > a {}</style><!-- <p>x</p> --><p title='a>b'>3 < 4</p></html>", "3 < 4"),
    ("<p>Log:</p><pre>a\n  b\n\nc</pre>", "Log:\n\na\nb\n\nc"),
    ('<div>Bad <img alt="👎"><img alt="logo"></div><div class="gmail_signature">Ann</div>', "Bad 👎\nAnn"),
    ("<p>New</p><blockquote>a<blockquote>b</blockquote>c</blockquote><p>Own</p>", "New\n\n> a\n\n> b\n\n> c\n\nOwn"),
    ('<div>New</div><div class="gmail_quote"><div>Bo wrote:</div>a</div>Own<p></p>', "New\n\n> Bo wrote:\n> a\n\nOwn"),
    ('<div>New</div><div id="divRplyFwdMsg">From: Bo</div><div>Old</div>', "New\n\n> From: Bo\n> Old"),
    ('<p>New</p><div style="border:none;border-top:solid #E1E1E1 1.0pt">Bo</div><p>Old</p>', "New\n\n> Bo\n\n> Old"),
    ('<p>New</p><div class="moz-cite-prefix">Bo:</div><blockquote>Old</blockquote>', "New\n\n> Bo:\n\n> Old"),
    ('<div>New</div><div style="border-top:1px solid">Ann</div>', "New\nAnn"),
    ("My <Kivo 3> leaks<br>See <https://example.com/?a=b><br>", "My <Kivo 3> leaks\nSee <https://example.com/?a=b>"),
    ('<p><o:p>a</o:p><x-note>b</x-note><input type="x"><SPAN>c</SPAN></p>', "abc"),
    ("<p>Ann <ann@example.com> asks<style>why <a b</p>", "Ann <ann@example.com> askswhy <a b"),
    (f"<p>Kivo &#{'9' * 5000}; leaks</p>", "Kivo \ufffd leaks"),
    (mail("Café\n\n-- \nAnn\n> old", cte="base64").as_string(), "Störung\n\nCafé\n\n-- \nAnn\n> old"),
    (mail("Café", cte="quoted-printable", charset="latin-1").as_string(), "Störung\n\nCafé"),
    (mail("Чай", cte="base64", charset="koi8-r", subject="ü " * 40).as_string(), "ü " * 39 + "ü\n\nЧай"),
    (mail("a b", ("add_alternative", "<p>a c</p>", {"subtype": "html"})).as_string(), "Störung\n\na b"),
    (mail("See it", ("add_alternative", "<p>b</p>", {"subtype": "html"})).as_string(), "Störung\n\nSee it\n\nb"),
    (
        mail("Use HTML", ("add_alternative", "<p>a b c d e", {"subtype": "html"})).as_string(),
        "Störung\n\nUse HTML\n\na b c d e",
    ),
    (mail("*a*", subtype="markdown").as_string(), "Störung\n\n*a*"),
    (mail("5 € “a”", cte="base64", charset="cp1252").as_string(), "Störung\n\n5 € “a”"),
    (mail("故障です", cte="7bit", charset="iso-2022-jp").as_string(), "Störung\n\n故障です"),
    (mail("", ("add_alternative", "<p>b</p>", {"subtype": "html"})).as_string(), "Störung\n\nb"),
    (mail("a", ("add_attachment", "<p>b</p>", {"subtype": "html"})).as_string(), "Störung\n\na\n\nb"),
    (mail("a", ("add_attachment", "b", {"filename": "log.txt"})).as_string().replace("\n", "\r\n"), "Störung\n\na"),
    (mail("a", ("add_attachment", mail("b", subject="Old"), {})).as_string(), "Störung\n\na\n\nOld\n\nb"),
    ("From:\n Ann\n <ann@example.com>\nX-Spam.Score: 1\nSubject: Help\n me\n\nKivo", "Help me\n\nKivo"),
    (f"From ann Mon\n{HEAD}Subject: Only a subject", "Only a subject"),
]
BROKEN = [
    *(
        f"{HEAD}Content-Type: text/plain; charset={name}\n{BASE64}"
        for name in ("idna", '"\0"', "undefined", "hex", "x")
    ),
    f"{HEAD}Content-Type: text/plain; name*\n\nKivo leaks",
    f"{HEAD}Content-Type: text/plain; charset*0*=a; charset*=b\n\nKivo leaks",
    f"{HEAD}Content-Type: multipart/mixed; boundary=missing\n\nKivo leaks",
    f"{HEAD}Content-Type: text/plain\nContent-Transfer-Encoding: base64\n\nKivo leaks",
    f"{HEAD}Content-Type: text/plain\nContent-Transfer-Encoding: base64\n\nS2l2byBsZWFrcyEhI",
    f"{HEAD}Subject: \ud800 =?x?b?a?=\n\n\ud800 Kivo leaks",
    HEAD + "".join(f"Content-Type: multipart/mixed; boundary=b{n}\n\n--b{n}\n" for n in range(1200)) + "\nKivo leaks",
]
UNCHANGED = [
    "",
    "  Spaces &amp; lines \r\n\r\n stay ",
    "3 < 4 and 5 > 2, so <3",
    "How do I centre a <div>like this</div>?",
    "<div> tags break my page, and so does <p>",
    "Is <br> the same as <br/> or </p> here?",
    "It leaks.\n\nThanks,\nAnn\n\nOn Monday, Bo wrote:\n> Hello",
    "From: Berlin\nTo: Paris\nDate: Monday\n\nOne ticket please",
    "From: ann@example.com\nDate: Monday\nMessage: My Kivo leaks\n\nSent by the contact form",
    'Content-Type: application/json\nAccept: */*\nHost: example.com\n\n{"fails": true}',
    "Subject: Help\n\nIt leaks",
    f"From what I see, this one is yours:\n{HEAD}\nIt leaks",
]
PIECES = [
    *"<>&;\"'=\n\r\t :@-é\0\ud83d\udc80",
    *["<p>", "</p>", "<br>", "<a", "<div", "</div>", "<blockquote>", "</blockquote>", "<pre>", "<style>", "</style>"],
    *["<!--", "-->", "<![x", "&#x", "&#9", "&amp", "Thanks", "Ann"],
    *["=?utf-8?b?", "=?x?q?", "?=", "=C3", "S2l2", "\n--b\n", "\n--b--\n", "\n\n", "Subject:", "charset="],
    *(f"Content-Type: {kind}" for kind in ("multipart/mixed; boundary=b\n", "message/rfc822\n", "text/html;", "")),
    *(f"Content-Transfer-Encoding: {name}\n" for name in ("base64", "quoted-printable")),
]


def fuzzed(count, pieces=PIECES):
    draw = random.Random(0)
    for _ in range(count):
        start, end = draw.choice([(HEAD, ""), (f"{HEAD}MIME-Version: 1.0\n", ""), ("<div>", "</div>"), ("", "")])
        yield start + "".join(draw.choices(pieces, k=draw.randrange(30))) + end


@pytest.mark.parametrize(("source", "text"), CONVERTED, ids=range(len(CONVERTED)))
def test_markup_becomes_text(source, text):
    assert plain_text(source) == text


@pytest.mark.parametrize("source", BROKEN, ids=range(len(BROKEN)))
@pytest.mark.parametrize("read", [plain_text, sender_text])
def test_a_broken_mail_keeps_its_request(read, source):
    assert "Kivo leaks" in read(source)


@pytest.mark.parametrize("text", UNCHANGED)
def test_any_other_text_is_unchanged(text):
    assert plain_text(text) == text


def test_no_input_raises_an_error():
    for source in fuzzed(3000):
        for text in (plain_text(source), sender_text(source)):
            assert all(0 <= start < end <= len(source) for start, end in filter(None, places_in(source, text.split())))


def test_the_web_page_reads_as_python_does():
    need(shutil.which("node"), "Node.js is not on the PATH.")
    names = [name for name, code in html.entities.name2codepoint.items() if code < 0x2030] + ["euro", "Lstrok", "zdot"]
    # A browser's text has no stray bytes, which Python keeps as surrogates.
    pieces = [piece for piece in PIECES if not "\ud800" <= piece <= "\udfff"] + ['<img alt="👎">', "<td>", "\x85"]
    sources = [*dict(CONVERTED), *(each for each in BROKEN if "\ud800" not in each), *UNCHANGED, *fuzzed(3000, pieces)]
    sources += [f"<p>a&{name};b &{name}c</p>" for name in [*names, *(f"#{code}" for code in range(170))]]
    program = (ROOT / "tcv_keras/export/page/markup.js").read_text(encoding="utf-8")
    program += f"console.log(JSON.stringify({json.dumps(sources)}.map((source) => plainText(source))));"
    done = subprocess.run(["node", "--input-type=module"], input=program.encode(), capture_output=True, check=True)
    read = zip(sources, json.loads(done.stdout), strict=True)
    assert [(source, text, plain_text(source)) for source, text in read if text != plain_text(source)][:3] == []


def test_words_are_found_again_in_the_source_but_not_inside_a_tag():
    source = '<a title="Café Pro">My</a> <b>Caf&eacute;</b>&nbsp;Pro broke'
    assert source[slice(*places_in(source, ["Café Pro"])[0])] == "Caf&eacute;</b>&nbsp;Pro"
    assert places_in("> Your Kivomax\nMy Kivo", ["Kivo"]) == [(18, 22)]
    assert placed_in_mail([{"text": "Kivo"}, {"text": "Nox"}, {"text": "Kivo"}], "<p>Kivo</p><p>Ki<b>vo</b></p>") == [
        {"text": "Kivo", "start": 3, "end": 7},
        {"text": "Nox", "start": None, "end": None},
        {"text": "Ki<b>vo", "start": 14, "end": 21},
    ]
