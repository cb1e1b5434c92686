"""Mailboxes and .eml files give a row for each mail."""

import csv
import gzip
import mailbox
from email.message import EmailMessage

import pytest

from tcv_keras.data.answer_sheets import sheet_of_file, write_answers
from tcv_keras.data.user_files import Columns, read_examples, stream_texts
from tcv_keras.errors import InputError

BODIES = ["The kettle leaks.\n\nFrom the first day on.", "Der Mäher steht.", "Чайник течёт."]
TEXTS = [f"Störung\n\n{body}" for body in BODIES]
HEAD = b"From ann@example.com Mon Mar  2 09:00:00 2026\nFrom: ann@example.com\nSubject: Help\n"


def mails():
    for body, charset, encoding in zip(BODIES, ("ascii", "latin-1", "koi8-r"), ("7bit", "8bit", "base64"), strict=True):
        mail = EmailMessage()
        mail["From"], mail["To"], mail["Subject"] = "Zoë <zoe@example.com>", "help@example.com", "Störung"
        mail.set_content(body, charset=charset, cte=encoding)
        mail.add_attachment(b"\0\1", "image", "png", filename="photo.png")
        yield mail


def saved(path, kind=mailbox.mbox):
    box = kind(path)
    for mail in mails():
        box.add(mail)
    box.close()
    return path


def texts(path, columns=None):
    return [text for (text,) in stream_texts(str(path), columns or Columns(), False)]


@pytest.mark.parametrize("name", ["inbox.mbox", "INBOX.MBX", "Inbox"])
@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
def test_a_mailbox_has_a_row_for_each_mail(tmp_path, name, line_end):
    path = saved(tmp_path / name)
    path.write_bytes(path.read_bytes().replace(b"\n", line_end))
    assert texts(path) == TEXTS


def test_the_folders_of_mail_programs(tmp_path):
    assert sorted(texts(saved(tmp_path / "Maildir", mailbox.Maildir))) == sorted(TEXTS)
    (tmp_path / "Inbox.mbox").mkdir()
    assert texts(saved(tmp_path / "Inbox.mbox" / "mbox").parent) == TEXTS


def test_an_eml_file_is_one_mail_and_a_folder_gives_its_class(tmp_path):
    for at, mail in enumerate(mails()):
        (tmp_path / f"class{at}").mkdir()
        (tmp_path / f"class{at}" / "a.eml").write_bytes(mail.as_bytes())
    assert texts(tmp_path / "class1" / "a.eml") == TEXTS[1:2]
    saved(tmp_path / "class2" / "more.mbox")
    examples = read_examples(str(tmp_path), Columns())
    assert list(examples.texts) == TEXTS * 2
    assert [label[-1] for (label,) in examples.labels] == list("012222")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_an_eml_file_that_an_editor_saved(tmp_path, encoding):
    (tmp_path / "a.eml").write_text("Subject: Störung\nTo: help@example.com\n\nIt leaks", encoding=encoding)
    assert texts(tmp_path / "a.eml") == ["Störung\n\nIt leaks"]


def test_broken_mails_and_unescaped_lines_cost_no_row(tmp_path):
    bodies = [
        b"Content-Type: text/plain; name*\n\nOne",
        b"Content-Type: multipart/mixed; boundary=absent\n\nTwo",
        b"Content-Type: text/plain; charset=idna\n\nThr\xe9e",
        b"\nFour\n\nFrom Monday at 9:30 it leaks.\nAnn",
    ]
    (tmp_path / "a.mbox").write_bytes(b"".join(HEAD + body + b"\n\n" for body in bodies))
    wanted = ["One", "Two", "Thrée", "Four\n\nFrom Monday at 9:30 it leaks.\nAnn"]
    assert texts(tmp_path / "a.mbox") == [f"Help\n\n{text}" for text in wanted]


def test_headers_are_columns_that_are_read_only_on_request(tmp_path):
    path = saved(tmp_path / "a.mbox")
    sheet = sheet_of_file(str(path), Columns(), False)
    write_answers(tmp_path / "out.csv", sheet, lambda rows: ({"label": "x"} for _ in rows))
    with (tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as stream:
        header, first, *_ = csv.reader(stream)
    assert header == ["from", "to", "date", "subject", "message_id", "text", "label"]
    assert first == ["Zoë <zoe@example.com>", "help@example.com", "", "Störung", "", TEXTS[0], "x"]
    assert texts(path, Columns(trained={"text": "subject", "text 2": "body"})) == TEXTS
    assert set(read_examples(str(path), Columns(label="to")).labels) == {("help@example.com",)}
    with pytest.raises(InputError, match="texts but no labels"):
        read_examples(str(path), Columns())


def test_what_is_no_mailbox_is_refused_or_read_as_lines(tmp_path):
    (tmp_path / "a.mbox.gz").write_bytes(gzip.compress(HEAD))
    (tmp_path / "a.mbox").write_bytes(b"A note\n" + HEAD)
    (tmp_path / "b.mbox").write_bytes(HEAD.replace(b"\n", b"\r"))
    for name in ("a.mbox.gz", "a.mbox", "b.mbox"):
        with pytest.raises(InputError, match="Unpack it, or export it again"):
            texts(tmp_path / name)
    (tmp_path / "notes").write_text("From Monday on it leaks\nIt hums\n")
    assert texts(tmp_path / "notes") == ["From Monday on it leaks", "It hums"]
