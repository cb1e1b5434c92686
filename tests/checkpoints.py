"""Tiny Hugging Face models with random weights, in the files and under the names that real ones have."""

import base64
import collections
import itertools
import json
import re
import string

import numpy as np
from safetensors.numpy import save_file

WIDTH, INNER, POSITIONS = 32, 48, 130
_DISTANCE_BUCKETS = 32
_BERT_STEPS = ("clean_text", "handle_chinese_chars", "lowercase")
_BYTE_LEVEL = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": True}


def _word_pieces(words, marks=("[PAD]", "[UNK]", "[CLS]", "[SEP]"), ends=("[CLS]", "[SEP]")):
    characters = string.ascii_lowercase + string.digits + string.punctuation
    pieces = [*marks, *characters, *(f"##{each}" for each in [*characters, "ing"]), *words]
    start, end = ([mark, marks.index(mark)] for mark in ends)
    return {
        "normalizer": {"type": "BertNormalizer", "strip_accents": None} | dict.fromkeys(_BERT_STEPS, True),
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {"type": "BertProcessing", "cls": start, "sep": end},
        "decoder": {"type": "WordPiece", "prefix": "##", "cleanup": True},
        "model": {
            "type": "WordPiece",
            "unk_token": "[UNK]",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
            "vocab": dict(zip(dict.fromkeys(pieces), itertools.count())),
        },
    }


def _byte_pairs(words):
    characters = map(chr, [*range(33, 127), *range(161, 173), *range(174, 324)])
    merges = [("i", "n"), ("in", "g"), ("a", "a"), ("aa", "aa"), ("t", "t")]
    merges += dict.fromkeys((f"Ġ{word[:at]}", word[at]) for word in words for at in range(len(word)))
    pieces = ["<s>", "<pad>", "</s>", *characters, *map("".join, merges)]
    return {
        "normalizer": None,
        "pre_tokenizer": _BYTE_LEVEL,
        "post_processor": _BYTE_LEVEL | {"type": "RobertaProcessing", "cls": ["<s>", 0], "sep": ["</s>", 2]},
        "decoder": _BYTE_LEVEL,
        "model": {"type": "BPE", "vocab": dict(zip(pieces, itertools.count())), "merges": list(map(" ".join, merges))},
    }


def _character_map(rules):
    """SentencePiece's double array, in which each node has a block of 256 units to itself."""
    nodes = sorted({rule.encode()[:end] for rule in rules for end in range(5)})
    blocks = {node: 256 * number for number, node in enumerate(nodes, start=1)}
    units, replacements = np.zeros(256 * (len(nodes) + 1), "<u4"), b""
    for node, block in blocks.items():
        place = blocks[node[:-1]] ^ node[-1] if node else 0
        units[place] = (place ^ block) << 10 | (node[-1] if node else 0)
        if (rule := node.decode(errors="ignore")) in rules:
            units[place] |= 1 << 8
            units[block] = 1 << 31 | len(replacements)
            replacements += rules[rule].encode() + b"\0"
    return base64.b64encode(units.nbytes.to_bytes(4, "little") + units.tobytes() + replacements).decode()


def _unigrams(words):
    """As in XLM-RoBERTa."""
    pieces = dict.fromkeys(["▁", *string.ascii_letters, *string.digits, *string.punctuation, *"Éé東か", "ing", "aa"])
    pieces |= dict.fromkeys(f"▁{word}" for word in words)
    scores = np.random.default_rng(0).uniform(-12, -4, len(pieces)).round(3).tolist()
    marks = [[mark, 0.0] for mark in ("<s>", "<pad>", "</s>", "<unk>")]
    spaces = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always", "split": True}
    rules = {"\u00a0": " ", "\u200b": " ", "\n": " ", "ﬁ": "fi", "Ａ": "A"}
    return {
        "normalizer": {"type": "Precompiled", "precompiled_charsmap": _character_map(rules)},
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": [{"type": "WhitespaceSplit"}, spaces]},
        "post_processor": {"type": "BertProcessing", "cls": ["<s>", 0], "sep": ["</s>", 2]},
        "decoder": spaces,
        "model": {"type": "Unigram", "unk_id": 3, "vocab": [*marks, *zip(pieces, scores, strict=True)]},
    }


def _mpnet_pieces(words):
    """BERT's pieces between RoBERTa's marks."""
    return _word_pieces(words, ("<s>", "<pad>", "</s>", "[UNK]"), ("<s>", "</s>"))


def _as_in_mpnet(name):
    name = re.sub(r"attention\.self\.([qkv])\w+", r"attention.attn.\1", name)
    return name.replace("attention.output.dense", "attention.attn.o").replace("attention.output", "attention")


def write_checkpoint(folder, family, texts):
    """Writes a `bert`, `roberta`, `xlm-roberta` or `mpnet` of two blocks, that knows the common words of `texts`."""
    counts = collections.Counter(re.findall("[a-z]+", " ".join(texts).lower()))
    pieces_of = {"bert": _word_pieces, "roberta": _byte_pairs, "xlm-roberta": _unigrams, "mpnet": _mpnet_pieces}[family]
    tokenizer = pieces_of([word for word, _ in counts.most_common(300)])
    (folder / "tokenizer.json").write_text(json.dumps({"version": "1.0", "added_tokens": [], **tokenizer}))
    sizes = {"num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": INNER, "pad_token_id": 1}
    rows = {"word": len(tokenizer["model"]["vocab"]), "position": POSITIONS, "token_type": 2}
    if family == "mpnet":
        # It has no token types, and here has room for distances beyond the 128 that it tells apart.
        rows = {"word": rows["word"], "position": 2 * POSITIONS}
        sizes["layer_norm_eps"] = 1e-5
    sizes |= {"hidden_size": WIDTH, "vocab_size": rows["word"], "max_position_embeddings": rows["position"]}
    (folder / "config.json").write_text(json.dumps({"model_type": family, **sizes}))

    layers = {"embeddings.LayerNorm": (WIDTH,)}
    for block in ("encoder.layer.0", "encoder.layer.1"):
        layers |= {f"{block}.attention.{part}": (WIDTH, WIDTH) for part in ("self.query", "self.key", "self.value")}
        layers |= {f"{block}.{part}.LayerNorm": (WIDTH,) for part in ("attention.output", "output")}
        layers[f"{block}.attention.output.dense"] = (WIDTH, WIDTH)
        layers |= {f"{block}.intermediate.dense": (INNER, WIDTH), f"{block}.output.dense": (WIDTH, INNER)}
    rng = np.random.default_rng(0)
    weights = {
        f"embeddings.{kind}_embeddings.weight": rng.normal(0, 1 if kind == "word" else 0.2, (count, WIDTH))
        for kind, count in rows.items()
    }
    for name, shape in layers.items():
        weights[f"{name}.weight"] = rng.normal("Norm" in name, 0.1, shape)
        weights[f"{name}.bias"] = rng.normal(0, 0.1, shape[0])
    if family == "mpnet":
        weights = {_as_in_mpnet(name): values for name, values in weights.items()}
        weights["encoder.relative_attention_bias.weight"] = rng.normal(0, 1, (_DISTANCE_BUCKETS, 2))
    save_file({name: values.astype(np.float32) for name, values in weights.items()}, folder / "model.safetensors")
    return str(folder)
