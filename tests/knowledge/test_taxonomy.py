import gzip
import logging

import pytest

from tcv_keras.errors import InputError
from tcv_keras.knowledge.columns import ColumnFlags
from tcv_keras.knowledge.taxonomy import open_taxonomy

FACTS = [(f"thing {index}", f"sort {'abc'[index % 3]}", index + 1.0) for index in range(40)]
TABLE = "".join(f"{instance}\t{concept}\t{count:g}\n" for instance, concept, count in FACTS)
PROBASE = "".join(f"{concept}\t{instance}\t{count:g}\n" for instance, concept, count in FACTS)


@pytest.fixture
def read(tmp_path):
    def write_and_read(content, name="kb.txt", layout=None):
        data = content.encode() if isinstance(content, str) else content
        (tmp_path / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
        taxonomy = open_taxonomy(tmp_path / name, layout, ColumnFlags())
        write_and_read.taxonomy = taxonomy
        return taxonomy.rows.rows()

    return write_and_read


@pytest.mark.parametrize("content", [TABLE, PROBASE])
def test_the_column_that_repeats_holds_the_concepts(read, content, caplog):
    caplog.set_level(logging.INFO)
    assert read(content) == FACTS
    assert "'thing 0' is a 'sort a'" in caplog.text


def test_a_small_file_shaped_like_probase_needs_its_layout(read):
    content = "fruit\tapple\t5\ncompany\tapple\t3\n"
    with pytest.raises(InputError, match=r"table:.* or probase:"):
        read(content)
    assert read(content, layout="probase") == [("apple", "fruit", 5), ("apple", "company", 3)]
    assert read(content, layout="table")[0] == ("fruit", "apple", 5)
    assert read(content, name="hearst_counts.txt.gz")[0] == ("fruit", "apple", 5)


def test_a_small_list_is_instance_then_concept_unless_it_looks_swapped(read):
    assert read("kettle,product\noak,tree\nmug,product\n", "kb.csv")[0] == ("kettle", "product", 1)
    with pytest.raises(InputError, match="cannot tell which column holds the concepts"):
        read("tree,oak\ntree,elm\ntree,ash\n", "kb.csv")


@pytest.mark.parametrize(
    ("content", "count"),
    [
        ("Concept,Count,Instance\nphone,7,Zed 9\n", 7),
        ("Our range\n\nproduct_id;Product category;Product name;Price\n1;phone;Zed 9;99\n", 1),
        ('drug,class,frequency\nZed 9,phone,"1,200"\n', 1200),
        ("Artikel,Gruppe,Anzahl\nZed 9,phone,3\n", 3),
        ("Zed 9\ttype\tphone\n", 1),
    ],
)
def test_headers_and_relations(read, content, count):
    assert read(content, "kb.csv") == [("Zed 9", "phone", count)]


def test_a_header_that_the_rows_contradict_is_followed_with_a_warning(read):
    assert read("instance\tconcept\tcount\n" + PROBASE)[0] == ("sort a", "thing 0", 1)
    assert "may be swapped" in read.taxonomy.doubts[0]


@pytest.mark.parametrize("header", [b"", b"concept\tinstance\tcount\n"])
def test_probase_with_stray_quotes_bad_bytes_and_a_broken_line(read, header):
    odd = b'size\t"12\t2\nlonely\nfood\tcaf\xe9\t3\r\nsize\t14"\t4\n'
    rows = read(header + PROBASE.encode() + odd, "data-concept-instance-relations.txt")
    assert rows == [*FACTS, ('"12', "size", 2), ("caf\ufffd", "food", 3), ('14"', "size", 4)]
    assert len(read.taxonomy.set_aside) == 1
    assert "1 rows hold bytes" in read.taxonomy.doubts[0]


def test_conceptnet_gives_its_english_isa_rows(read):
    edges = [
        ("IsA", "en/ice_cream/n", "en/food"),
        ("IsA", "fr/chat", "fr/animal"),
        ("HasA", "en/cat", "en/fur"),
    ]
    lines = (f'/a/[/r/{kind}/]\t/r/{kind}\t/c/{start}\t/c/{end}\t{{"weight": 2.5}}\n' for kind, start, end in edges)
    assert read("".join(lines), "assertions.csv.gz") == [("ice_cream", "food", 2.5)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("instance,concept,count\n", "no isA rows"),
        ("oak\nelm\n", "Give it a header row"),
        ("instance,concept,count\noak,tree,many\n", "'many' is not a number"),
        ("instance;concept;count\noak;tree;1.200\nelm;tree;7\n", "1.200 may be in thousands"),
    ],
)
def test_refusals(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content, "kb.csv")
