"""Catalogues and hierarchies as people keep them: their columns, ancestors, aliases, and what is left out."""

import json
import logging
import os
import shutil

import numpy as np
import pytest
from conftest import assert_refused, call_command, run_command

from tcv_keras.errors import InputError
from tcv_keras.files.cache import cache_dir
from tcv_keras.knowledge import sources, taxonomy
from tcv_keras.knowledge.columns import ColumnFlags
from tcv_keras.knowledge.sources import build_knowledge_base, compiled_folder, load_knowledge_base
from tcv_keras.knowledge.store import MANIFEST, KnowledgeBase


@pytest.fixture
def save(tmp_path):
    def write(content, name="list.csv", encoding="utf-8"):
        (tmp_path / name).write_text(content, encoding=encoding)
        return str(tmp_path / name)

    return write


def concepts_by_term(knowledge):
    """Each name and each further spelling, with its concepts from the heaviest down."""
    entities = range(1, knowledge.entity_count + 1)
    found = {knowledge.entity_name(entity): entity for entity in entities}
    for spelling, entity in list(enumerate(knowledge.spelling_entities))[1:]:
        found[" ".join(knowledge.words[word] for word in knowledge.spellings.words_of(spelling)[::-1])] = entity
    starts, names = knowledge.concept_starts, knowledge.concept_names
    return {
        term: [names[concept] for concept in knowledge.concepts[starts[entity] : starts[entity + 1]]]
        for term, entity in found.items()
    }


def read(path, **options):
    return concepts_by_term(load_knowledge_base(path, **options))


@pytest.mark.parametrize(
    "content",
    [
        "child,parent\nTrowel,Spades\nSpades,Tools\nTools,Garden\n",
        "parent,child\nSpades,Trowel\nTools,Spades\nGarden,Tools\n",
        "category,parent\nGarden,\nTools,Garden\nSpades,Tools\nTrowel,Spades\n",
        "Category,Parent Category,Description\nTools,Garden,For work\nSpades,Tools,To dig\nTrowel,Spades,Small\n",
        "category,subcategory\nGarden,Tools\nTools,Spades\nSpades,Trowel\n",
        "id,name,parent_id\n1,Garden,0\n2,Tools,1\n3,Spades,2\n4,Trowel,3\n",
        "code,title,parent code\nG,Garden,\nG01,Tools,G\nG01x,Spades,G01\nG01xa,Trowel,G01x\n",
        "id,category,parent_id\n1,Garden,\n2,Tools,1\n3,Spades,2\n4,Trowel,3\n",
        "code,description,parent\nG1,Garden,\nG2,Tools,G1\nG3,Spades,G2\nG4,Trowel,G3\n",
        "sku,department,category,subcategory\nTrowel,Garden,Tools,Spades\n",
        "sku,category\nTrowel,Garden > Tools > Spades\n",
        "product,category\nTrowel,Garden > Tools > Spades\n",
        "product,category\nTrowel,Garden›Tools›Spades›Trowel\n",
        "name,category path\nTrowel,/Garden/Tools/Spades\n",
        "Trowel,Garden >> Tools >> Spades\n",
        "Garden\nGarden > Tools\nGarden > Tools > Spades\nGarden > Tools > Spades > Trowel\n",
        "1 - Garden\n20 - Garden > Tools\n3 - Garden > Tools > Spades\n41 - Garden > Tools > Spades > Trowel\n",
        "id,path\n7,Garden > Tools > Spades > Trowel\n",
        "Level 1,Level 2,Level 3,Product\nGarden,Tools,Spades,Trowel\n",
        "item,L3,L2,L1\nTrowel,Spades,Tools,Garden\n",
        "level1,level2,level3,level4\nGarden,,,\n,Tools,,\n,,Spades,\n,,,Trowel\n",
        "department,category,sub-category,title,price\nGarden,Tools,Spades,Trowel,3\n",
        "Artikel,main category,category,subcategory\nTrowel,Garden,Tools,Spades\n",
        "product,category,parent_category\nTrowel,Spades,Tools\nRake,Tools,Garden\n",
    ],
)
def test_every_layout_of_a_hierarchy_gives_all_ancestors_and_loses_nothing(save, caplog, content):
    found = read(save(content))
    assert (found["trowel"], found["spades"]) == (["spades", "tools", "garden"], ["tools", "garden"])
    assert "garden" not in found
    assert not [record.message for record in caplog.records if record.levelno >= logging.WARNING]


def test_an_ancestor_weighs_by_its_shortest_distance(save):
    rows = "a9,left\na9,right\nleft,top\nright,top\ntop,root\nright,root\nroot,sky\n"
    knowledge = load_knowledge_base(save(f"term,parent\n{rows}"))
    weights = knowledge.concept_given_entity[slice(*knowledge.concept_starts[1:3])]
    assert concepts_by_term(knowledge)["a9"] == ["left", "right", "root", "top", "sky"]
    assert weights / weights[0] == pytest.approx([1, 1, 1 / 2, 1 / 2, 1 / 3])


def test_branches_with_one_name_stay_apart(save):
    found = read(save("product,category\nSleeve,Laptops > Cases\nHolster,Cameras > Cases|Gifts\n"))
    assert (found["sleeve"], found["holster"]) == (["cases", "laptops"], ["cases", "gifts", "cameras"])


def test_a_chain_goes_on_in_another_file_and_in_the_plural(save):
    files = [save("product,category\nTrowel,spade\n"), save("category,parent\nSpades,Tools\n", "tree.csv")]
    assert read(files)["trowel"] == ["spade", "tools"]


def test_a_long_chain_keeps_its_nearest_steps_and_its_top(save):
    path = save("term,parent\n" + "".join(f"step{n},step{n + 1}\n" for n in range(30)))
    assert read(path, typical_concepts=4)["step0"] == ["step1", "step2", "step3", "step30"]
    assert read(path, typical_concepts=1)["step0"] == ["step1"]


def test_a_lists_broadest_concept_is_no_stop_concept(save):
    rows = "".join(f"kind{n},stock\nkind{n},group{n}\nsample{n},kind{n}\n" for n in range(400))
    assert "stock" in read(save(f"term,parent\n{rows}"))["sample7"]


def test_cycles_are_reported_and_do_no_harm(save, caplog):
    found = read(save("term,parent\nhen,egg\negg,chick\nchick,hen\nchick,bird\nmirror,mirror\n"))
    assert (found["hen"], found["mirror"]) == (["egg", "chick", "bird"], ["mirror"])
    assert "1 cycle" in caplog.text and "'hen', 'egg', 'chick'." in caplog.text


def test_a_large_table_of_counts_is_taken_as_it_stands(save, monkeypatch):
    monkeypatch.setattr(taxonomy, "_LONGEST_COUNTED_LIST", 1)
    found = read(save("instance,concept,count\nzip-tie,tie,2\ntie,garment,9\n"))
    assert found == {"zip tie": ["tie"], "tie": ["garment"]}


@pytest.mark.parametrize(
    "content",
    [
        "sku,product,aliases,category\nMW-310,Grazer,Grazr|Lawn King,mower\n",
        'Name,Synonyms,Part number,Type\nGrazer,"Grazr, Lawn King",MW-310,mower\n',
        "title,product code,alias 1,alias 2,category\nGrazer,MW-310,Grazr,Lawn King,mower\nHoe,n/a,,-,hoe\n",
        "term,also known as,class\nGrazer,\"['Grazr', 'Lawn King', 'MW-310']\",mower\n",
    ],
)
def test_aliases_and_codes_are_spellings_of_one_entity(save, content):
    knowledge = load_knowledge_base(save(content))
    found = concepts_by_term(knowledge)
    assert [found[term] for term in ("grazer", "grazr", "lawn king", "mw 310", "mw310")] == [["mower"]] * 5
    assert knowledge.entity_count == content.count("\n") - 1 and "n / a" not in found


def test_a_concept_that_is_an_entity_hands_on_its_own(save):
    assert read(save("term,category\nGrazr,Grazer\nGrazer,Garden > Mowers\n"))["grazr"] == [
        "grazer",
        "mowers",
        "garden",
    ]


def test_a_shared_spelling_has_every_meaning_and_a_listed_term_keeps_its_own(save):
    rows = (
        "Mercury (planet),planet,\nMercury (metal),metal,\nJava,island,\nJava (code),language,\nWill,deed,Testament\n"
    )
    found = read(save(f"term,category,alias\n{rows}"))
    assert (found["mercury"], found["java"], found["testament"]) == (["metal", "planet"], ["island"], ["deed"])


def test_a_lists_spelling_outweighs_a_counted_source_unless_it_is_an_ordinary_word(save):
    counts = save("adder\tsnake\t50\nhalf adder\tsnake\t50\n", "hearst_counts.txt")
    found = read([counts, save("term,category\nAdders (circuit),chip\nHalf Adders,chip\n")])
    assert (found["adder"], found["half adder"]) == (["snake"], ["chip", "snake"])


@pytest.mark.parametrize(
    "content",
    [
        "title,brand name,category\nGrazer,Verdo,mower\nSnip,Verdo,shears\n",
        "vendor name,model,product type\nVerdo,Grazer,mower\nVerdo,Snip,shears\n",
        "brand name,category\nGrazer,mower\nSnip,shears\n",
        "product,category,stock count\nGrazer,mower,0\nSnip,shears,3\n",
        "product,category,weight\nGrazer,mower,9 kg\nSnip,shears,0\n",
        "product,category,score,tax code\nGrazer,mower,0,AB\nSnip,shears,4,AB\n",
        "sku,category\nGrazer,mower\nSnip,shears\n",
    ],
)
def test_other_columns_are_not_taken_for_the_term_or_its_count(save, content):
    assert read(save(content)) == {"grazer": ["mower"], "snip": ["shears"]}


def test_flags_name_the_columns_by_name_or_number(save):
    path = save("Ware,Marke,Art,Bereich,Kurz,count\nGrazer,Verdo,mower,garden,Grazr,0\n")
    expected = {"grazer": ["mower", "garden"], "grazr": ["mower", "garden"], "mower": ["garden"]}
    assert read(path, columns=ColumnFlags("ware", "Bereich, Art", "5", "none")) == expected
    assert read(path, columns=ColumnFlags("Marke", "Art", "", "none")) == {"verdo": ["mower"]}
    other = save("product,category\nSnip,shears\n", "other.csv")
    assert read([path, other], columns=ColumnFlags("Ware", "Art", "", "none")).keys() == {"grazer", "snip"}
    for files in (path, [other, save("term,type\nHoe,tool\n", "third.csv")]):
        with pytest.raises(InputError, match="--alias_column=Namen"):
            read(files, columns=ColumnFlags(alias_column="Namen"))
    with pytest.raises(InputError, match="--instance_column and --concept_column"):
        read(path)


def test_what_was_left_out_or_guessed_is_told_on_every_use(save, tmp_path, caplog):
    path = save("term,category\nCafé,place\nWill,deed\nStray,\n", encoding="cp1252")
    build_knowledge_base([path], tmp_path / "built")
    for source in (path, str(shutil.copy(path, tmp_path / "renamed.csv")), str(tmp_path / "built")):
        caplog.clear()
        load_knowledge_base(source)
        guess, loss = (record.message for record in caplog.records)
        assert "with the encoding option" in guess
        assert "2 terms are left out: 'Stray' has no concept" in loss and "'Will'" in loss
        assert loss.startswith(path if source.endswith("built") else source)


def test_check_lists_every_loss_and_what_the_texts_lack(save):
    long_name = " ".join(["very"] * 32 + ["long"])
    rows = f"Grazer,mower,12,3\nWill,deed,,1\n???,mark,,1\nGone,mower,,0\n,,MW-7,1\n{long_name},name,,1\nloop,loop,,1\n"
    path = save(f"term,category,sku,count\n{rows}")
    texts = save("id,message\n1,The Grazer has a blunt blade\n2,My blade and blade 2\n", "texts.csv")
    found = json.loads(call_command("kb", "check", f"--kb={path}", f"--data={texts}", "--text_column=message"))
    assert {row["term"] for row in found["left_out"]} == {"12", "Will", "???", "Gone", "MW-7", long_name}
    assert (found["entities"], found["cycles"]) == (2, [])
    words = {"blade": 2, "blunt": 1}
    shares = {"text_share": 0.5, "own_text_share": 0.5, "token_share": 0.0909}
    assert found["coverage"] == {"texts": 2, **shares, "uncovered_words": words}
    assert_refused(run_command("kb", "check", "--data=absent.csv", check=False), "absent.csv")


@pytest.mark.parametrize("name", ["probase", "Probase", "probase:", "probase,none"])
def test_probase_asks_for_a_kept_copy(name):
    with pytest.raises(InputError, match=r"path of a kept copy, as in --kb=probase:PATH"):
        compiled_folder(name)


def test_a_read_only_cache_serves_what_it_has(save, tmp_path, monkeypatch):
    cache, path = tmp_path / "cache", save("term,category\nGrazer,mower\n")
    monkeypatch.setenv("TCV_CACHE", str(cache))
    folder = compiled_folder(path)
    for lock in cache.rglob("*.lock"):
        lock.unlink()
    before = sorted(cache.rglob("*"))
    # Permissions would not stop a test that runs as root.
    monkeypatch.setattr(os, "access", lambda place, mode: not str(place).startswith(str(cache)))
    assert compiled_folder(path) == folder
    assert cache_dir("locks").is_dir()
    with pytest.raises(InputError, match="Set TCV_CACHE"):
        compiled_folder(save("term,category\nSnip,shears\n"))
    assert sorted(cache.rglob("*")) == before


def test_a_folder_of_format_1_opens_with_its_own_rule_and_no_spellings(save, tmp_path):
    old = tmp_path / "old"
    build_knowledge_base([save("term,category\nGrazer,mower\n")], old)
    for file in [*old.glob("spelling_*"), old / "token_rule.npy", old / "warnings.json", old / "left_out.csv"]:
        file.unlink()
    with pytest.raises(InputError, match="not a whole"):
        KnowledgeBase.open(old)
    (old / MANIFEST).write_text(json.dumps(json.loads((old / MANIFEST).read_bytes()) | {"format_version": 1}))
    build_knowledge_base([str(old)], tmp_path / "copy")
    for folder in (old, tmp_path / "copy"):
        knowledge = load_knowledge_base(str(folder))
        assert (knowledge.rule, concepts_by_term(knowledge)) == (1, {"grazer": ["mower"]})


def test_a_subset_and_the_shuffled_control_keep_spellings_with_their_entity(save):
    rows = "Grazer,mower,Grazr\nthe big old blue steel garden rake,rake,Scratcher\nSnip,shears,Snippy\nHoe,hoe,Digger\n"
    knowledge = load_knowledge_base(save(f"term,category,alias\n{rows}"))
    kept = knowledge.reserved_words() | ~np.isin(knowledge.words, ["grazer", "the", "snippy", "hoe", "digger"])
    expected = {"grazr": ["mower"], "scratcher": ["rake"], "snip": ["shears"]}
    assert concepts_by_term(knowledge.subset(kept)[0]) == expected
    moved = concepts_by_term(sources.shuffled(knowledge, 0))
    assert moved != concepts_by_term(knowledge) and moved.keys() == concepts_by_term(knowledge).keys()
    assert (moved["grazr"], moved["scratcher"]) == (moved["grazer"], moved["the big old blue steel garden rake"])


def test_a_code_is_found_with_any_marks_between_its_groups(save):
    codes = {"QX-215-C": "kettles", "HT.4410/72": "pumps", "5521-9034-17": "mowers", "rm_310_z": "drills"}
    codes |= {"12-34": "saws", "A-20": "rakes", "2X4": "planks"}
    found = read(
        save("sku,product,category\n" + "".join(f"{code},My {kind}x,{kind}\n" for code, kind in codes.items()))
    )
    written = {
        "kettles": ["qx 215c", "qx215 c", "qx215c", "qx 215 c"],
        "pumps": ["ht441072", "ht 4410 72", "ht4410 / 72", "ht4410 72"],
        "mowers": ["5521903417", "5521 9034 17", "55219034 17"],
        "drills": ["rm310z", "rm 310z"],
    }
    assert {kind: [each for each in spelt if found.get(each) == [kind]] for kind, spelt in written.items()} == written
    assert not found.keys() & {"1234", "2 x 4", "qx", "qx 215", "215", "5521", "5521 9034", "4410 72", "rm310", "310"}
