"""Clusters, stop concepts, WordNet, merging, and the compiled store."""

import json
import shutil

import numpy as np
import pytest
from conftest import PRODUCTS
from scipy import sparse
from small_knowledge import WORDNET, compile_rows

from tcv_keras.errors import InputError
from tcv_keras.inference.entities import describe_term
from tcv_keras.knowledge import compiler
from tcv_keras.knowledge.clusters import cluster_concepts
from tcv_keras.knowledge.packing import unpack_strings
from tcv_keras.knowledge.sources import build_knowledge_base, compiled_folder, load_knowledge_base, shuffled
from tcv_keras.knowledge.store import FORMAT_VERSION, MANIFEST, KnowledgeBase
from tcv_keras.knowledge.wordnet import WordNet


def concepts_of(knowledge, term):
    found = describe_term(knowledge, term)
    return found and {row["concept"]: row["concept_given_entity"] for row in found["concepts"]}


def write(path, content):
    path.write_text(content, encoding="utf-8")
    return str(path)


@pytest.fixture
def wordnet(tmp_path):
    (tmp_path / "dict").mkdir()
    for name, content in WORDNET.items():
        write(tmp_path / "dict" / name, content)
    return tmp_path / "dict"


def test_concepts_with_the_same_members_cluster_around_the_one_in_the_middle():
    members = np.zeros((6, 40))
    members[1, 0:13] = members[2, 2:14] = members[3, 3:15] = 1  # Clustering starts from 1, the largest.
    members[4, 20:30] = members[5, 20:28] = 1
    assert cluster_concepts(sparse.csr_array(members)).tolist() == [0, 2, 2, 2, 4, 4]


def test_a_large_diverse_high_concept_is_a_stop_concept_and_a_large_coherent_one_is_not():
    rows = [(f"kind{n}", concept, 1) for n in range(1000) for concept in ("thing", f"group{n}")]
    rows += [(f"example{n}", f"kind{n}", 1) for n in range(1000)]
    rows += [(f"town{n}", concept, 1) for n in range(1000) for concept in ("city", "place")]
    knowledge = compile_rows([*rows, ("whatsit", "thing", 1)])
    assert unpack_strings(knowledge.stop_concept_text) == ["", "thing"]
    assert concepts_of(knowledge, "kind7") == {"group7": 0.5}
    assert concepts_of(knowledge, "town7") == {"city": 0.5, "place": 0.5}
    assert concepts_of(knowledge, "whatsit") is None


def test_wordnet_weighs_senses_by_their_counts_and_hypernyms_by_their_distance(wordnet):
    relations = WordNet(wordnet).relations().filter(instance="goose").select("concept", "count")
    counts = dict(relations.group_by("concept").sum().rows())
    assert counts.keys() == {"bird", "animal", "thing", "fool", "person"}
    assert counts["bird"] / counts["fool"] == pytest.approx((7 + 1) / (0 + 1 / 2))
    assert counts["bird"] > counts["thing"]


def test_the_nearest_wordnet_gives_each_sense_one_concept(wordnet, monkeypatch):
    monkeypatch.setattr("tcv_keras.knowledge.sources.find_wordnet", lambda _: wordnet)
    assert list(concepts_of(load_knowledge_base("wordnet-nearest"), "goose")) == ["bird", "fool"]
    assert "animal" in concepts_of(load_knowledge_base("wordnet"), "goose")


def test_wordnet_covers_instances_verbs_adjectives_adverbs_and_inflections(wordnet):
    knowledge = load_knowledge_base(str(wordnet))
    expected = {
        "Grey Lag": "animal",  # Its grandparent and also its field.
        "Simon": "goose (person)",
        "waddling": "move",
        "superb": "good",
        "superbly": "good",
        "better": "good",
    }
    assert {term: next(iter(concepts_of(knowledge, term))) for term in expected} == expected
    assert describe_term(knowledge, "geese")["entity"] == "goose"


def test_damaged_wordnet_files_are_named(wordnet):
    write(wordnet / "data.noun", WORDNET["data.noun"][:150])
    with pytest.raises(InputError, match="damaged"):
        WordNet(wordnet)


@pytest.mark.parametrize("name", ["data.noun", "index.noun"])
def test_wordnet_files_cut_at_the_end_of_a_line_are_damaged_too(wordnet, name):
    write(wordnet / name, "".join(WORDNET[name].splitlines(keepends=True)[:3]))
    with pytest.raises(InputError, match="damaged"):
        load_knowledge_base(str(wordnet))


def test_merging_adds_counts(tmp_path):
    first = write(tmp_path / "a.csv", "instance,concept,count\napple,fruit,3\napple,company,2\n")
    second = write(tmp_path / "b.csv", "concept,instance,count\nCompany,Apple,5\nfruit,pear,2\n")
    knowledge = load_knowledge_base(f"{first},{second}")
    assert concepts_of(knowledge, "apple") == {"company": 0.7, "fruit": 0.3}
    assert concepts_of(knowledge, "pears") == {"fruit": 1}


def test_a_users_list_without_counts_outweighs_wordnet(wordnet, tmp_path):
    mine = write(tmp_path / "mine.csv", "product,category\nGoose,phone\n")
    assert list(concepts_of(load_knowledge_base([str(wordnet), mine]), "goose"))[:3] == ["phone", "animal", "bird"]


def test_the_cache_goes_by_content(tmp_path, monkeypatch):
    path = write(tmp_path / "a.csv", "instance,concept\nplum,fruit\n")
    folder = compiled_folder(path)
    with monkeypatch.context() as patch:
        patch.delattr(compiler, "compile_relations")
        assert compiled_folder(str(shutil.copy(path, tmp_path / "renamed.csv"))) == folder
    assert compiled_folder(path, typical_concepts=1) != folder
    write(tmp_path / "a.csv", "instance,concept\nplum,color\n")
    assert concepts_of(load_knowledge_base(path), "plum") == {"color": 1}


def test_none_is_an_empty_knowledge_base():
    knowledge = load_knowledge_base("none")
    assert (knowledge.entity_count, knowledge.concept_count, describe_term(knowledge, "apple")) == (0, 0, None)


def test_a_subset_keeps_what_it_says_about_the_entities_left():
    knowledge = load_knowledge_base(str(PRODUCTS))
    kept = knowledge.reserved_words() | np.isin(knowledge.words, ["nimbus", "mini", "skylo", "skylos", "folio"])
    subset, concepts = knowledge.subset(kept)
    assert subset.concept_names == ["", "router", "speaker"] == np.array(knowledge.concept_names)[concepts].tolist()
    assert subset.entity_count == 2
    for term in ("Nimbus Mini", "Skylos"):
        assert describe_term(subset, term) == describe_term(knowledge, term) is not None
    assert describe_term(subset, "Folio 300") is None


def test_the_shuffled_control_keeps_the_entities_and_moves_their_concepts():
    knowledge = load_knowledge_base(str(PRODUCTS))
    control = shuffled(knowledge, 0)
    terms = [knowledge.entity_name(entity) for entity in range(1, 11)]
    real, moved = ([concepts_of(each, term) for term in terms] for each in (knowledge, control))
    assert all(moved) and moved != real


def test_a_built_folder_takes_only_its_own_number_of_concepts(tmp_path):
    assert build_knowledge_base([str(PRODUCTS)], tmp_path / "kb", typical_concepts=25)["typical_concepts"] == 25
    assert compiled_folder(str(tmp_path / "kb"), typical_concepts=25) == tmp_path / "kb"
    with pytest.raises(InputError, match="applies when compiling"):
        compiled_folder(str(tmp_path / "kb"), typical_concepts=5)


def test_a_built_folder_opens_alike_and_is_not_overwritten_unasked(tmp_path):
    assert build_knowledge_base([str(PRODUCTS)], tmp_path / "kb")["entities"] == 50
    np.testing.assert_equal(
        load_knowledge_base(str(tmp_path / "kb")).arrays(), load_knowledge_base(str(PRODUCTS)).arrays()
    )
    other = write(tmp_path / "a.csv", "instance,concept\nplum,fruit\n")
    with pytest.raises(InputError, match="--overwrite"):
        build_knowledge_base([other], tmp_path / "kb")
    with pytest.raises(InputError, match="other files"):
        build_knowledge_base([other], tmp_path, overwrite=True)
    assert build_knowledge_base([other], tmp_path / "kb", overwrite=True)["entities"] == 1


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("concepts.npy", lambda path: path.unlink(), "compile its sources again"),
        ("concepts.npy", lambda path: path.write_bytes(path.read_bytes()[:-9]), "compile its sources again"),
        ("concepts.npy", lambda path: path.write_bytes(b""), "compile its sources again"),
        (MANIFEST, lambda path: path.write_text("{"), "compile its sources again"),
        (MANIFEST, lambda path: path.write_text(json.dumps({"format_version": FORMAT_VERSION + 1})), "newer"),
    ],
)
def test_a_damaged_or_newer_store_is_refused(tmp_path, name, damage, message):
    build_knowledge_base([str(PRODUCTS)], tmp_path / "kb")
    damage(tmp_path / "kb" / name)
    with pytest.raises(InputError, match=message):
        KnowledgeBase.open(tmp_path / "kb")


def test_unusable_sources_say_what_to_give(tmp_path):
    with pytest.raises(InputError, match="No knowledge base"):
        load_knowledge_base(str(tmp_path / "absent.csv"))
    with pytest.raises(InputError, match="no usable rows"):
        load_knowledge_base(write(tmp_path / "a.csv", "instance,concept\nit,pronoun\n"))
    with pytest.raises(InputError, match="cannot be merged"):
        load_knowledge_base([str(compiled_folder(str(PRODUCTS))), str(PRODUCTS)])
