"""Runs of format 3 read a mail as its sender wrote it, and leave any other text alone."""

import html
from email.message import EmailMessage

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tcv_keras.text.mail import sender_text

ASKED = "The café's printer says 3 < 4 & jams."
ESCAPED = html.escape(ASKED)
SHOP = "Your invoice is attached."


@pytest.mark.parametrize(
    "mail",
    [
        f"<html><head><style>p {{margin:0}}</style></head><body><p>{ESCAPED}<o:p></o:p></p></body></html>",
        f'<div dir="ltr">{ESCAPED}</div><div class="gmail_signature">Ann Example<br>Billing</div>',
        f"<div>{ESCAPED}</div><div>On Mon, 2 Mar 2026, Shop wrote:<br></div><blockquote><p>{SHOP}</p></blockquote>",
        f"<p>{ESCAPED}</p><hr><div><b>From:</b> Shop<br><b>Sent:</b> Monday<br></div><p>{SHOP}</p>",
        f"{ESCAPED}<br><br>Thanks,<br>Ann",
        f"{ASKED}\n\nKind regards,\nAnn Example\n-- \nAccounts Payable\nPlease consider the environment.",
        f"{ASKED}\r\n\r\n-- \r\nAnn Example | Accounts Payable\r\nPhone: 555 0100",
        f"{ASKED}\n\nMit freundlichen Grüßen\nAnna Beispiel\nBuchhaltung",
        f"{ASKED}\n\nSent from my iPhone",
        f"{ASKED}\n\nThanks, Ann",
        f"{ASKED}\n\nAll the best,\nAnn",
        f"{ASKED}\n\nAnn Example\nAccounts Payable\nTel: 555 0100",
        f"{ASKED}\n\nThis email is confidential, and intended only for its addressee.",
        f"CAUTION: This email came from outside the company.\n\n{ASKED}",
        f"{ASKED}\n\nOn Mon, 2 Mar 2026 at 09:14, Shop <help@shop.example> wrote:\n> {SHOP}\n>\n> Thanks",
        f"{ASKED}\n\nOn Mon, 2 Mar 2026 at 09:14, Example Shop <\nhelp@shop.example> wrote:\n\n> {SHOP}",
        f"Am 02.03.2026 um 09:14 schrieb Shop <help@shop.example>:\n> {SHOP}\n\n{ASKED}",
        f"{ASKED}\n\nLe 2 mars 2026 à 09:14, Boutique a écrit :\n\n{SHOP}",
        f"{ASKED}\n\n-----Original Message-----\nFrom: Shop\nSent: Monday\n\n{SHOP}",
        f"{ASKED}\nCheers\nAnn\n________________________________\nFrom: Shop\nSent: Monday\nTo: Ann\n\n{SHOP}",
    ],
)
def test_only_what_the_sender_wrote_is_read(mail):
    assert sender_text(mail) == ASKED


@pytest.mark.parametrize(
    "content",
    [
        {"obj": f"{ASKED}\n\nBest,\nAnn", "cte": "base64"},
        {"obj": ASKED, "cte": "quoted-printable", "charset": "latin-1"},
        {"obj": f"<p>{ESCAPED}</p>", "subtype": "html", "cte": "quoted-printable"},
    ],
)
def test_a_whole_message_is_its_subject_and_its_body(content):
    body = content.pop("obj")
    message = EmailMessage()
    message["From"], message["To"], message["Subject"] = "ann@example.com", "help@example.com", "Störung"
    message.set_content(body, **content)
    message.add_attachment("not read", filename="log.txt")
    assert sender_text(message.as_string()) == f"Störung\n{ASKED}"


@pytest.mark.parametrize(
    "mail",
    [
        f"FYI\n\n---------- Forwarded message ---------\nFrom: Ann <a@example.com>\nDate: Mon\nTo: me\n\n{ASKED}",
        f"See below\n\nFrom: Ann\nSent: Monday\nTo: Sales\n\n{ASKED}",
        *(
            f"{note}\n\nFrom: Ann <a@example.com>\nSent: Monday\nTo: Sales\nSubject: Help\n\n{ASKED}"
            for note in (
                "Hi team, can you please help this customer?",
                "Dana, the mail below came to Sales by mistake.",
                "Kind regards,\nBob Example\nAccounts Payable",
                "Bob Example\nAccounts Payable\nExample Ltd",
            )
        ),
        f"Can you help?\n\n> Begin forwarded message:\n>\n> From: Ann <a@example.com>\n> Date: Monday\n>\n> {ASKED}",
        f"Könnt ihr das prüfen?\n\n-------- Weitergeleitete Nachricht --------\nVon: Ann\n\n{ASKED}",
        f"Any update on this?\n\nOn Mon, 2 Mar 2026 at 09:14, Ann <a@example.com> wrote:\n> {ASKED}",
        f"All fine.\nBest,\nAnn\n\nps:\n{ASKED}",
        f"Where is my order?\n\nThanks,\nAnn\n\nAlso: {ASKED}",
        f"Hello,\n\nThanks,\n{ASKED}",
        f"It broke.\nRegards,\nAnn\nP.S. {ASKED}",
        f"On Mon, 2 Mar 2026, Ann wrote:\n> {ASKED}",
    ],
)
def test_a_request_is_never_cut_away(mail):
    assert ASKED in sender_text(mail)


@pytest.mark.parametrize(
    "text",
    [
        "3 < 4 and 5 > 2, so <3",
        "How do I centre a <div>like this</div>?",
        "<div> tags break my page, and so does <p>",
        "Is <br> the same as <br/> or </p> here?",
        "It prints\n> error 5\n> retry\nand stops.",
        "As Orwell wrote:\nall printers are equal",
        "From: Berlin\nTo: Paris\nDate: Monday\n\nOne ticket please",
        "Change my booking\nFrom: London\nTo: Paris\nDate: 3 May 2026",
        "New message from your website\nFrom: Ann Example\nDate: 2 March 2026\nMessage: It jams.",
        "my order came\nthanks\nbut broken\nneed a refund",
        'I was promised a refund.\nOn 3 March 2026 your agent wrote:\n"We will refund you"\nBut I was charged again.',
        "Why does <div>a</div><div>b</div> show on two lines?",
        "<p>Hello</p> does not render, nor does <br>",
        "The parcel is late\nSent from my home address\nPlease trace it",
        "Please ship it to:\n\nAnn Example\nHigh Street\nTel: 555 0100",
        "Two things\n--\nthe tray does not close and the ink leaks",
        "The tray sticks.\nThanks.\nAlso, the ink leaks.",
        "Sent from my phone",
        "  Spaces &amp; lines \r\n\r\n stay ",
        "",
    ],
)
def test_a_text_that_is_no_mail_is_unchanged(text):
    assert sender_text(text) == text


@settings(max_examples=300, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from([*"<>\n :@-é\ud83d", "<p>", "</p>", "<![x", "From:a@b", "To:", "Thanks", "Ann"])))
def test_no_text_fails_or_becomes_empty(parts):
    text = "".join(parts)
    assert bool(sender_text(text).strip()) == bool(text.strip())


def test_every_inline_part_of_a_message_is_read_and_html_stands_in_for_an_empty_one():
    split, empty = EmailMessage(), EmailMessage()
    for message in (split, empty):
        message["From"], message["To"], message["Subject"] = "ann@example.com", "help@example.com", "Help"
    split.set_content("See the photo.")
    split.add_attachment(b"picture", "image", "png", disposition="inline")
    split.add_attachment(ASKED, disposition="inline")
    empty.set_content("")
    empty.add_alternative(f"<p>{ESCAPED}</p>", "html")
    assert sender_text(split.as_string()) == f"Help\nSee the photo.\n{ASKED}"
    assert sender_text(empty.as_string()) == f"Help\n{ASKED}"
