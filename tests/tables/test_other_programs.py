"""What shops, help desks and labelling tools export gives the same result as a clean CSV file."""

import io
import json
import re
import zipfile
from pathlib import Path

import openpyxl
import pytest
from conftest import assert_refused, run_command

from tcv_keras.data.answer_sheets import ReviewedFile, sheet_of_file, write_answers
from tcv_keras.data.user_files import Columns, read_dataset, read_examples, stream_texts
from tcv_keras.errors import InputError
from tcv_keras.knowledge.columns import ColumnFlags
from tcv_keras.knowledge.sources import load_knowledge_base
from tcv_keras.knowledge.taxonomy import open_taxonomy

ROWS = [
    ("The app will not start", ("bug",)),
    ("Charged twice, fix it", ("bill", "urgent")),
    ("Refund me now", ("bill",)),
]
TEXTS = [text for text, _ in ROWS]


@pytest.fixture
def write(tmp_path):
    def write_file(name, content):
        (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
        return str(tmp_path / name)

    return write_file


def lines(template, joiner, header=""):
    rows = (template.format(n=n, text=text, labels=joiner.join(labels)) for n, (text, labels) in enumerate(ROWS))
    return header + "\n".join(rows) + "\n"


def annotation(*labels, **more):
    result = [{"from_name": "topic", "to_name": "text", "type": "choices", "value": {"choices": list(labels)}}]
    return {"result": result} | more


def short_form(labels):
    return labels[0] if len(labels) == 1 else {"choices": list(labels)}


TASKS = [
    {
        "id": number,
        "data": {"text": text, "label": "imported guess"},
        "annotations": [annotation("wrong", was_cancelled=True), annotation(*labels)],
        "predictions": [annotation("wrong")],
    }
    for number, (text, labels) in enumerate(ROWS)
]
SHORT = [
    {"body": text, "id": at, "team": short_form(labels), "annotator": at % 2, "annotation_id": at, "lead_time": 1.5}
    for at, (text, labels) in enumerate(ROWS * 3)
]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        *(
            (f"{at}.csv", lines('"{text}","{labels}"', mark, "text,label\n"))
            for at, mark in enumerate([";", " | ", "#", ";#"])
        ),
        ("brackets.csv", lines('"{text}","[{labels}]"', ", ", "text,label\n")),
        ("doccano.csv", lines('{n},"{text}",{labels},[]', "#", "id,text,label,Comments\n")),
        ("doccano.jsonl", lines('{{"id":{n},"text":"{text}","label":["{labels}"],"Comments":[]}}', '","')),
        ("doccano.txt", lines("__label__{labels} {text} __comment__see me", " __label__")),
        ("doccano_quoted.txt", lines('"__label__{labels} {text} "', " __label__")),
        ("postgres.csv", lines('"{text}","{{{labels}}}"', ",", "text,label\n")),
        ("commas.txt", lines("__label__{labels}, {text}", ", __label__")),
        ("spaced.txt", lines("__label__{labels} , {text}", ",__label__")),
        ("quoted.tsv", lines('__label__{labels}\t"{text}"', " __label__")),
        ("tasks.json", [*TASKS, {"data": {"text": "Not done", "label": "x"}, "annotations": [], "predictions": []}]),
        (
            "truth.json",
            [
                task | {"annotations": [annotation("x"), task["annotations"][1] | {"ground_truth": True}]}
                for task in TASKS
            ],
        ),
        ("short.json", SHORT),
        (
            "short.csv",
            "annotation_id,annotator,body,team\n"
            + "".join(
                '{},{},"{}","{}"\n'.format(
                    at, at % 2, text, re.sub('^"|"$', "", json.dumps(short_form(labels))).replace('"', '""')
                )
                for at, (text, labels) in enumerate(ROWS * 3)
            ),
        ),
    ],
)
def test_labelled_texts(write, name, content):
    train = read_dataset(write(name, content), None, Columns()).train
    assert list(dict.fromkeys(zip(train.texts, train.labels, strict=True))) == ROWS


def test_a_quoted_fasttext_text_may_have_several_lines_and_a_stray_quote_takes_no_other_row(write):
    content = '__label__a\t"One\n""two""\nthree"\n__label__b\t"Stray\n__label__a\t"Half" quoted\n'
    assert list(read_examples(write("a.tsv", content), Columns()).texts) == [
        'One\n"two"\nthree',
        '"Stray',
        '"Half" quoted',
    ]


def test_a_taxonomy_of_label_studio_gives_paths(write):
    cell = json.dumps([{"taxonomy": [["billing", "refunds"]]}]).replace('"', '""')
    assert read_examples(write("a.csv", f'text,label\nMoney back,"{cell}"\n'), Columns()).labels == [
        ("billing > refunds",)
    ]


@pytest.mark.parametrize(
    "labels",
    [
        ["C#", "F#", "C# help"],
        ["Audio &amp; Video", "Audio"],
        ["nuts, seeds", "fruit, nuts", "soups"],
        ["Sci/Tech", "World"],
        ["[EU] billing [new]", "[0, 10)"],
    ],
)
def test_marks_inside_the_name_of_a_class_part_nothing(write, labels):
    file = write("a.csv", "text,label\n" + "".join(f'Some text here,"{label}"\n' for label in labels))
    assert read_dataset(file, None, Columns()).train.labels == [(label,) for label in labels]


def test_a_labelling_tools_other_marks_are_no_classes(write):
    rows = [{"id": 1, "text": "a", "label": ["Plan#1", "Plan"]}, {"id": 2, "text": "b", "label": []}]
    doccano = write("a.json", [row | {"Comments": []} for row in rows])
    assert read_dataset(doccano, None, Columns()).train.labels == [("Plan#1", "Plan")]
    for content, wanted in (
        ([{"text": "a", "label": [[0, 1, "ORG"]]}], "may mark spans"),
        ([row | {"label": "xy"[at % 2]} for at, row in enumerate(SHORT)], "which column holds the annotations"),
        ([task | {"annotations": []} for task in TASKS], "no choices that a person made"),
    ):
        with pytest.raises(InputError, match=wanted):
            read_dataset(write("b.json", content), None, Columns())


def test_labels_that_may_be_one_or_several_need_the_flag(write):
    file = write("a.csv", "text,label\nfirst one,Sales|EMEA\nsecond one,Sales|APAC\n")
    assert_refused(
        run_command("train", f"--data={file}", check=False), "--label_separator='|'", "--label_separator=none"
    )
    for separator, labels in (("|", ("Sales", "EMEA")), ("none", ("Sales|EMEA",))):
        dataset = read_dataset(file, None, Columns(label_separator=separator))
        assert (dataset.train.labels[0], dataset.columns["label_separator"]) == (labels, separator)


def test_jiras_repeated_columns_are_found_again_in_an_export_with_more_or_fewer(write):
    wide = write(
        "a.csv",
        lines('"{text}",H-{n},{labels},,', ",", "Summary,Issue key,Labels,Labels,Labels,Labels\n").replace(
            "urgent,,", "urgent,"
        ),
    )
    for given in (Columns(), Columns(text="Summary", label="Labels")):
        dataset = read_dataset(wide, None, given)
        assert list(zip(dataset.train.texts, dataset.train.labels, strict=True)) == ROWS
    narrow = write("b.csv", "Labels,Description,Summary,Labels\nbug,Some long words here,It broke,urgent\n")
    trained = Columns().after({"columns": dataset.columns})
    assert read_examples(narrow, trained).labels == ReviewedFile.read(narrow, trained).labels == [("bug", "urgent")]
    assert list(stream_texts(narrow, trained, pairs=False)) == [("It broke",)]


RASA = """\
version: "3.1"
nlu:
- intent: no
  examples: |
    - not my [Zephra](phone)
    - never the [vx]{"entity": "printer", "value": "Vellix"}: [really] - no
- intent: ask/price
  metadata: {sentiment: neutral}
  examples:
  - text: |
      price of [Zephra][{"entity": "phone"}, {"entity": "gift"}]?
    metadata: {a: b}
- regex: account
  examples: |
    - \\d{10}
- lookup: phone
  examples: |
    - Zephra
- synonym: zephra
  examples: |
    - zeph, the small one
- synonym: credit
  examples: |
    - card account
"""


def things(file, **flags):
    knowledge = load_knowledge_base(file, columns=ColumnFlags(**flags))
    listed = map(json.loads, knowledge.listing_lines[1:])
    return {thing["name"]: (sorted(thing["codes"]), sorted(thing["concepts"])) for thing in listed}


def test_rasas_file_is_both_the_texts_and_the_list(write):
    file = write("nlu.yml", RASA)
    examples = read_examples(file, Columns())
    assert list(examples.texts) == ["not my Zephra", "never the vx: [really] - no", "price of Zephra?"]
    assert examples.labels == [("no",), ("no",), ("ask/price",)]
    twin = 'term,concept,aliases\nZephra,phone,"zeph, the small one|"\ncard account,credit,\n'
    ours, twins = (load_knowledge_base(each) for each in (file, write("twin.csv", twin)))
    assert (ours.words, ours.listing_lines) == (twins.words, twins.listing_lines)
    assert "small" in ours.words


@pytest.mark.parametrize(
    ("content", "wanted"),
    [
        ("a: [", "is not YAML"),
        ("stories: []", "no key `nlu`"),
        ("nlu:\n- intent: a\n  examples: |\n    hello", "a dash"),
    ],
)
def test_other_yaml_is_refused(write, content, wanted):
    with pytest.raises(InputError, match=wanted):
        read_examples(write("a.yml", content), Columns())


@pytest.mark.parametrize(
    ("name", "content", "twin"),
    [
        (
            "woo.csv",
            'ID,Type,SKU,"GTIN, UPC, EAN, or ISBN",Name,Categories,Parent\n'
            '2,variation,zp-red,40001,"Zephra - Red, Big",,zp-base\n'
            '1,variable,zp-base,,Zephra,"Devices, Devices > Phones, Sale",\n'
            '5,variable,,,Brumo &amp; Co,"Audio &amp; Video > Ink\\, Toner, Uncategorized",\n'
            "6,variation,br-large,,Brumo Large,,id:5\n",
            'name,sku,category\n"Zephra - Red, Big",zp-red|40001,Devices > Phones|Sale\n'
            "Zephra,zp-base,Devices > Phones|Sale\n"
            'Brumo & Co,,"Audio & Video > Ink, Toner"\nBrumo Large,br-large,"Audio & Video > Ink, Toner"\n',
        ),
        *(
            (
                "shopify.csv",
                f"{header},Google Shopping / Google Product Category,Status\n"
                'zephra,Zephra,"<p>Small, light</p>",Tech > Phones,Phone,ZP-1,\'0400000000015,,active\n'
                "zephra,,,,,ZP-2,'0400000000022,,\nzephra,,,,,,,,\nvellix,,,,,VX-2,,,\n"
                "vellix,Vellix,,Uncategorized,Printer,VX-1,,,active\n",
                "name,sku,category\nZephra,ZP-1|ZP-2|0400000000015|0400000000022,Tech > Phones|Phone\n"
                "Vellix,VX-1|VX-2,Printer\n",
            )
            for header in (
                "Handle,Title,Body (HTML),Product Category,Type,Variant SKU,Variant Barcode",
                "URL handle,Title,Description,Product category,Type,SKU,Barcode",
            )
        ),
        *(
            ("paths.txt", paths, 'name,category\nSweets,"Food, Drink"\nToffee,"Food, Drink > Sweets"\n')
            for paths in (
                "# Format: {GID} : {Ancestor} > {Name}\n\ngid://a/f   : Food, Drink\n"
                "gid://a/f-1 : Food, Drink > Sweets\n"
                "gid://a/f-1-1 : Food, Drink > Sweets > Toffee\n",
                "# Google_Product_Taxonomy_Version: 1\n4 - Food, Drink\n9 - Food, Drink > Sweets\n"
                "7 - Food, Drink > Sweets > Toffee\n",
                "# Google_Product_Taxonomy_Version: 1\nFood, Drink\nFood, Drink > Sweets\n"
                "Food, Drink > Sweets > Toffee\n",
            )
        ),
        (
            "feed.json",
            {
                "products": [
                    {"id": 1, "title": "Zephra", "sku": "ZP-1", "categories": [{"name": "Phones"}, {"name": "Sale"}]}
                ]
            },
            "name,sku,category\nZephra,ZP-1,Phones|Sale\n",
        ),
        (
            "products.json",
            {
                "products": [
                    {
                        "title": "Zephra",
                        "product_type": "Phones",
                        "variants": [{"sku": "ZP-1", "barcode": 40001}, {"sku": "ZP-2"}],
                    },
                    {"title": "Vellix", "product_type": "Printers", "variants": [{"title": "Default", "sku": None}]},
                    {"title": "Brumo", "product_type": "Speakers"},
                ]
            },
            "name,sku,category\nZephra,ZP-1|40001|ZP-2,Phones\nVellix,,Printers\nBrumo,,Speakers\n",
        ),
        (
            "own.csv",
            'id,sku,name,categories\n1,a-1,Toffee,"Food, Drink"\n',
            'name,sku,category\nToffee,a-1,"Food, Drink"\n',
        ),
        (
            "object.jsonl",
            '{"name": "Zephra", "category": {"id": 1, "name": "Phones"}}\n' * 2,
            "name,category\nZephra,Phones\n",
        ),
        ("feed.jsonl", '{"product": "Zephra", "category": ["Phones"]}\n' * 2, "name,category\nZephra,Phones\n"),
        (
            "patterns.jsonl",
            '{"label": "PHONE", "pattern": "Zephra"}\n'
            '{"label": "PHONE", "pattern": [{"LOWER": "aurora"}, {"text": "9"}]}\n'
            '{"label": "CODE", "pattern": [{"SHAPE": "dddd"}]}\n',
            "name,category\nZephra,PHONE\naurora 9,PHONE\n",
        ),
    ],
)
def test_lists(write, name, content, twin):
    assert things(write(name, content)) == things(write("twin.csv", twin)) != {}


@pytest.mark.parametrize(
    ("tokens", "name"),
    [
        ("velo - max - 2", "velo-max-2"),
        ("Zephra TV / DVD", "Zephra TV/DVD"),
        ("Brumo 's Best", "Brumo's Best"),
        ("Vellix , Inc .", "Vellix, Inc."),
        ("Aurora + Pro", "Aurora+ Pro"),
        ("Zephra .NET", "Zephra .NET"),
        ("Brumo & Co", "Brumo & Co"),
    ],
)
def test_spacys_tokens_are_joined_as_the_name_is_written(write, tokens, name):
    pattern = {"label": "THING", "pattern": [{"ORTH": token} for token in tokens.split()]}
    assert list(things(write("a.jsonl", pattern))) == [name]


def test_a_flag_overrides_an_exports_own_choice_and_what_is_left_out_is_told(write, caplog):
    shop = write("a.csv", "Handle,Title,Vendor,Type,Variant SKU\nz,Zephra,Acme,Phone,ZP-1\nz,,,,ZP-2\n")
    assert things(shop, concept_column="Vendor") == {"Zephra": (["ZP-1", "ZP-2"], ["Acme"])}
    things(write("b.jsonl", '{"label": "A", "pattern": "Zephra"}\n{"label": "B", "pattern": [{"SHAPE": "dd"}]}\n'))
    assert "rules, not names, are left out: 1" in caplog.text
    with pytest.raises(InputError, match="both WooCommerce's products and Shopify's"):
        things(write("c.csv", "ID,SKU,Name,Categories,Handle,Title,Type\n1,a-1,Zephra,Phones,z,Zed,Phone\n"))


@pytest.mark.parametrize(
    "changes",
    [
        [
            (
                rb"schemas.openxmlformats.org/(spreadsheetml|officeDocument|drawingml)/2006/",
                rb"purl.oclc.org/ooxml/\1/",
            ),
            (rb"<workbook ", b'<workbook conformance="strict" '),
        ],
        [(rb'<color theme="1"', b'<color rgb="red"')],
        [(rb'<family val="2"', b'<family val="34"')],
        [(rb"<fill><patternFill ?/></fill>", b"<fill/>")],
    ],
)
def test_workbooks_that_openpyxl_refuses_are_read_and_written_back(changes, tmp_path):
    workbook, saved, file = openpyxl.Workbook(), io.BytesIO(), tmp_path / "a.xlsx"
    for row in (["text"], *zip(TEXTS, strict=True)):
        workbook.active.append(row)
    workbook.save(saved)
    with zipfile.ZipFile(saved) as source, zipfile.ZipFile(file, "w") as target:
        for name in source.namelist():
            part = source.read(name)
            for old, new in changes:
                part = re.sub(old, new, part)
            target.writestr(name, part)
    with pytest.raises((TypeError, ValueError, IndexError)):
        openpyxl.load_workbook(file).worksheets[0]
    write_answers(
        tmp_path / "b.xlsx", sheet_of_file(str(file), Columns(), False), lambda rows: ({"score": 1} for _ in rows)
    )
    assert list(openpyxl.load_workbook(tmp_path / "b.xlsx").active.values)[1:] == [(text, 1) for text in TEXTS]


@pytest.mark.parametrize(
    "spell",
    [
        lambda names: [{"id": "LA_1", "name": name, "color": "d73a4a"} for name in names],
        lambda names: {"nodes": [{"name": name} for name in names]},
        lambda names: [{"id": 4, "title": name} for name in names],
        lambda names: str([{"name": name, "default": True} for name in names]),
    ],
)
def test_a_label_that_is_an_object_is_its_name(write, spell):
    wanted = [("bug", "C#; .NET"), ("bug",), ("docs",)]
    issues = [{"number": at, "title": "It fails", "body": None, "labels": spell(row)} for at, row in enumerate(wanted)]
    dataset = read_dataset(write("issues.json", issues), None, Columns(text="title,body", label="labels"))
    assert dataset.train.labels == wanted


def test_a_single_object_is_a_label_and_a_span_is_none(write):
    rows = [{"text": "It fails", "label": {"id": "3", "name": "Bug"}}]
    assert read_examples(write("a.json", rows), Columns()).labels == [("Bug",)]
    with pytest.raises(InputError, match="may mark spans"):
        read_examples(write("a.json", [rows[0] | {"label": [{"name": "x", "start_offset": 0}]}]), Columns())


@pytest.mark.parametrize(
    ("content", "twin"),
    [
        (
            "Handle,Title,Type,Variant Barcode\na,Zephra,Phones,ean:4000000000013; UPC: '040000000006\n"
            "b,Vellix,Printers,GTIN-13:4000000000020 isbn:9780000000002\nc,Brumo,Speakers,bean:12\n",
            "Zephra,4000000000013|040000000006,Phones\nVellix,4000000000020|9780000000002,Printers\nBrumo,bean:12,Speakers\n",
        ),
        (
            'Handle,Title,Type,Tags,Variant SKU\na,Zephra,,"phones, sale",ZP-1\na,,,,ZP-2\nb,Vellix,Printers,sale,\n',
            "Zephra,ZP-1|ZP-2,phones|sale\nVellix,,Printers\n",
        ),
        ('SKU,Name,Categories,Tags\nZP-1,Zephra,Uncategorized,"phones, sale"\n', "Zephra,ZP-1,phones|sale\n"),
    ],
)
def test_a_shops_barcodes_and_tags(write, content, twin):
    assert things(write("shop.csv", content)) == things(write("twin.csv", f"name,sku,category\n{twin}")) != {}


def test_a_list_without_concepts_is_told_which_column_is_empty(write):
    with pytest.raises(InputError, match=r"no row has its concept in 'category'.*--concept_column.*'shelf'"):
        things(write("shop.csv", "name,category,shelf\nZephra,,phones\n"))


def test_a_list_of_variants_gives_its_codes_wherever_they_stand_and_keeps_its_names(write):
    def read(products, **flags):
        path = write("feed.json", [{"title": "Zephra", "type": "Phones", "variants": each} for each in products])
        return [alias for _, alias in open_taxonomy(Path(path), None, ColumnFlags(**flags)).aliases]

    assert read([[]] * 1001 + [[{"sku": "ZP-1"}]]) == ["ZP-1"]
    assert read([{"edges": [{"node": {"sku": "ZP-1"}}]}, None]) == ["ZP-1"]
    assert read([[{"name": "Zephra Mini"}], ["Zeph"], []], alias_column="variants") == ["Zephra Mini", "Zeph"]


def test_barcodes_that_a_spreadsheet_took_for_numbers(write):
    mended, kept = ["4000000000013.0", "4,000,000,000,013", "4.000000000013E+12"], ["2.0", "4E12", "1234.50", "1E+X"]
    rows = "".join(f'Zephra,"{code}",Phones\n' for code in [*mended, *kept, "4.00638E+12"])
    taxonomy = open_taxonomy(Path(write("a.csv", f"name,barcode,category\n{rows}")), None, ColumnFlags())
    assert [code for _, code in taxonomy.codes] == ["4000000000013"] * 3 + kept
    assert "rounded 1 of the codes, such as 4.00638E+12" in taxonomy.doubts[0]
