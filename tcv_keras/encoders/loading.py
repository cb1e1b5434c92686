"""Builds an `Encoder` from a Hugging Face model, to read texts as the model's authors meant."""

import re

from tcv_keras.encoders.byte_pairs import BytePairTokenizer
from tcv_keras.encoders.checkpoint import Checkpoint
from tcv_keras.encoders.encoder import Encoder
from tcv_keras.encoders.unigrams import UnigramTokenizer, character_map
from tcv_keras.encoders.word_pieces import WordPieceTokenizer
from tcv_keras.errors import InputError, option
from tcv_keras.text.tokens import RULE

# These sentence-transformers modules are supported. Normalize is ignored, since a vector's length never matters here.
_MODULES = ("Transformer", "Pooling", "Normalize")
_POOLINGS = {"mean_tokens": "mean", "mean": "mean", "cls_token": "first", "cls": "first"}
_E5 = re.compile(r"(?i)(^|[/-])e5-(small|base|large)")  # E5's prompt is in its model card, and in none of its files.


def build_encoder(
    checkpoint: Checkpoint,
    blocks: int,
    max_length: int,
    tunable: bool = False,
    tuned_blocks: int = 0,
    prompt: str = "auto",
    rule: int = RULE,
) -> Encoder:
    """Builds an encoder of the first `blocks` blocks. `prompt` precedes every text, and `auto` is the model's own."""
    transformer = checkpoint.transformer(blocks)
    prompt = _own_prompt(checkpoint) if prompt == "auto" else prompt
    marked = checkpoint.tokenizer.encode_batch([prompt.rstrip()], add_special_tokens=True, padding=None)[0].ids
    opening, *prompt_ids, closing = marked
    tokenizer, pooling = _tokenizer(checkpoint, prompt), _pooling(checkpoint, prompt)
    settings = max_length, tunable, checkpoint.revision, prompt_ids, pooling, tuned_blocks, rule
    return Encoder(tokenizer, transformer, (opening, closing), *settings)


def _own_prompt(checkpoint: Checkpoint) -> str:
    config = checkpoint.optional("config_sentence_transformers.json") or {}
    if name := config.get("default_prompt_name"):
        return config["prompts"][name]
    return "query: " if _E5.search(checkpoint.name) else ""


def _pooling(checkpoint: Checkpoint, prompt: str) -> str:
    pooling = "mean"
    for module in checkpoint.optional("modules.json") or ():
        kind = module["type"].rpartition(".")[2]
        if kind not in _MODULES:
            raise _unsupported(checkpoint, f"has a {kind} module")
        if kind == "Pooling":
            config = checkpoint.optional(f"{module['path']}/config.json") or {}
            flagged = [key.removeprefix("pooling_mode_") for key in config if "_mode_" in key and config[key]]
            mode = str(config.get("pooling_mode") or " and ".join(flagged) or "mean")
            if mode not in _POOLINGS:
                raise _unsupported(checkpoint, f"pools by {mode}")
            if prompt and not config.get("include_prompt", True):
                raise _unsupported(checkpoint, "leaves its prompt out of its pooling")
            pooling = _POOLINGS[mode]
    return pooling


def _tokenizer(checkpoint: Checkpoint, prompt: str) -> WordPieceTokenizer | UnigramTokenizer | BytePairTokenizer:
    stored = checkpoint.optional("tokenizer.json")
    model, normalizer, first_cut = stored["model"], stored["normalizer"] or {}, stored["pre_tokenizer"] or {}
    lower_case = (checkpoint.optional("sentence_bert_config.json") or {}).get("do_lower_case")
    if model.get("continuing_subword_prefix") == "##" and normalizer.get("type") == "BertNormalizer":
        if lower_case and not normalizer["lowercase"]:
            normalizer |= {"lowercase": True, "strip_accents": bool(normalizer["strip_accents"])}
        return WordPieceTokenizer.of(model, normalizer)
    if "merges" in model and first_cut.get("type") == "ByteLevel" and not normalizer and not lower_case:
        return BytePairTokenizer.of(model, first_cut["add_prefix_space"] or prompt.endswith(" "))
    if "unk_id" in model and not model.get("byte_fallback") and not lower_case:
        rules = [step for step in normalizer.get("normalizers", [normalizer]) if not _only_trims_spaces(step)]
        marks_words = first_cut.get("pretokenizers", [first_cut])[-1].get("type") == "Metaspace"
        if marks_words and [step.get("type") for step in rules] == ["Precompiled"]:
            special = {token["content"] for token in stored["added_tokens"]}
            return UnigramTokenizer.of(model, special, character_map(rules[0]["precompiled_charsmap"]))
    raise InputError(
        f"{checkpoint.name} has neither BERT's tokeniser, nor RoBERTa's, nor XLM-RoBERTa's. "
        f"Choose another {option('encoder')}."
    )


def _only_trims_spaces(step: dict) -> bool:
    return step.get("type") == "Strip" or step.get("pattern") == {"Regex": " {2,}"}


def _unsupported(checkpoint: Checkpoint, what: str) -> InputError:
    return InputError(f"{checkpoint.name} {what}, which is not supported. Choose another {option('encoder')}.")
