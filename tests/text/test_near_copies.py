"""Near copies share a group, and texts that say something else do not."""

import time

import pytest

from tcv_keras.text.near_copies import copy_groups

LETTER = "{} wrote that the parcel which we sent to {} last week has still not arrived, and would like to know why"
FOOTER = " This message is confidential, and if you are not its intended recipient you must delete it at once." * 3


@pytest.mark.parametrize(
    "texts",
    [
        ("Ticket 74479: My Wavix is not working.", "ticket #12 - my wavix is NOT working"),
        ("[INC-4821] The toner leaks", "[REQ-77-B] The toner leaks", "The toner leaks!", "Re: Fwd: The toner leaks"),
        ("No signal since 3 March 2026", "No signal since 2026-01-17", "No signal since Tue, Sep 8th"),
        ("Call me on Monday at 5 pm", "Call me on Friday at 10:30"),
        ("Kein Netz seit dem 3. März 2026", "Kein Netz seit dem 17. Oktober 2025"),
        ("I was charged $12.50 twice", "I was charged €1.300,00 twice"),
        ("Write to ann@example.org, see https://example.org/a", "Write to b.c@example.com, see www.example.net"),
        ("@ann my wi-fi doesn't work", "@bob_7 my wifi doesnt work"),
        ("Session 9f1c2ab0-77de-4c1a-bbbb-0e5d has expired", "Session ab12cd34-aaaa-4f00-9c9c-11aa has expired"),
        ("Please cancel booking QXZPLM for me", "Please cancel booking HTRWAB for me"),
        ("Where is my invoice? Thanks, Anna", "Where is my invoice? Thanks, Jörg Meier"),
        ("Hello, I am Anna, where is my invoice?", "Hello, I am Tom, where is my invoice?"),
        (LETTER.format("Anna Berg", "Leeds"), LETTER.format("Tom", "New York")),
        ("订单12345还没有到", "订单９８７还没有到。"),
        ("Server 10.0.0.1 is unreachable", "Server 192.168.4.20 is unreachable"),
        ("Name: Anna Berg\nMessage: it jams", "Name: Tom\nMessage: it jams"),
        ("My router hums.\n-- \nAnna", "My router hums.\n-- \nPeter"),
        ("My router hums. Best, Anna", "My router hums. Best, Tom"),
        ("", " "),
    ],
)
def test_near_copies_share_a_group(texts):
    assert set(copy_groups(texts)) == {0}


@pytest.mark.parametrize(
    "texts",
    [
        ("turn the light on", "turn the light off"),
        ("card 1 is lost", "card is late"),
        ("I can log in", "I cannot log in"),
        ("Is there a guide for the Brumo?", "Is there a guide for the Plumet?"),
        ("from savings to checking", "from checking to savings"),
        ("Error 404", "Error 500", "X200", "R500", "17"),
        ("That was just great 👍", "That was just great 👎", "👍", "👎", "?", "!", "\ud800"),
        ("you may cancel the order", "you cancel the order"),
        ("my order ARRIVED in pieces", "my order in pieces"),
        ("Hello, Printer.", "Hello, Router."),
        ("Which one is best, Brumo", "Which one is best, Plumet"),
        ("Product Name: Brumo\nIt broke", "Product Name: Plumet\nIt broke"),
        ("I give it 1 star out of 5", "I give it 5 stars out of 5"),
        ("My printer jams." + FOOTER, "My router hums." + FOOTER, "REFUND NOW" + FOOTER, "NO SOUND" + FOOTER),
        ("订单12345还没有到", "订单12345已经到了"),
        ("यह मेरा काम है", "यह मेरी कमी है"),
    ],
)
def test_texts_that_say_something_else_stay_apart(texts):
    assert copy_groups(texts).tolist() == list(range(len(texts)))


def test_a_group_is_numbered_by_its_first_text():
    texts = ["The fan hums", "Order 1 is very late", "the fan hums!", "Order 22 is very late", "Other"]
    assert copy_groups(texts).tolist() == [0, 1, 0, 1, 4]
    assert copy_groups([]).tolist() == []


@pytest.mark.parametrize("piece", ["a", "a-", "1-", "a.", "1 ", "Aa ", "re:", "a@", "Hi Aa ", " ", "ref "])
def test_time_is_linear_in_a_text(piece):
    start = time.process_time()
    copy_groups([piece * 50_000])
    assert time.process_time() - start < 2
