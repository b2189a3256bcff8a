"""Tiny parsers with random weights, saved in their libraries' formats, and sentences to parse."""

import json
import random
import shutil
import string

import spacy
import torch
from ltp_core.models.utils import instantiate
from spacy.training import Example
from transformers import BertTokenizer

CHARACTERS = "我他们喜欢今天和足球比赛冠军员教练股票银行基金投资利率的了在，。"
JAMO = "\u1112\u1161\u11ab"  # the tokenizer splits the syllable 한 into these
RELATIONS = ["HED", "SBV", "VOB"]
WORDS = "我 他们 喜欢 今天 足球 比赛 冠军 的 了 ， 。 股票 银行 nba 2024 😀 𠮷野".split()


def generate_sentences(count):
    rng = random.Random(0)
    return [rng.choices(WORDS, k=rng.randint(1, 12)) for _ in range(count)]


def save_tiny_ltp(directory, seed=0):
    """Save a model in LTP/small's layout, with an extra head that parsing does not use."""
    directory.mkdir(parents=True, exist_ok=True)
    letters = string.ascii_lowercase + string.digits + JAMO
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *CHARACTERS, *letters]
    vocabulary += [f"##{letter}" for letter in letters]
    BertTokenizer({token: index for index, token in enumerate(vocabulary)}).save_pretrained(
        directory
    )
    (directory / "vocab.txt").write_text("\n".join(vocabulary) + "\n", encoding="utf-8")
    # Without a `tokenizer_class`, the backbone's config determines the class.
    (directory / "tokenizer_config.json").write_text(json.dumps({"do_lower_case": True}))
    backbone = dict(
        model_type="electra",
        vocab_size=len(vocabulary),
        embedding_size=16,
        hidden_size=32,
        num_hidden_layers=2,
        num_attention_heads=2,
        intermediate_size=32,
        initializer_range=0.3,
        max_position_embeddings=512,
    )
    model = _create_module_config(
        "ltp_model.LTPModule",
        backbone=_create_module_config("utils.load_transformers", config=backbone),
        processor={
            "cws": _create_module_config("processor.TokenOnly"),
            "dep": _create_module_config("processor.WordsWithHead"),
        },
        heads={
            "cws": _create_module_config(
                "components.token.MLPTokenClassifier", input_size=32, num_labels=2
            ),
            "dep": _create_module_config(
                "components.graph.BiaffineClassifier",
                input_size=32,
                num_labels=len(RELATIONS),
                arc_hidden_size=24,
                rel_hidden_size=8,
            ),
        },
    )
    vocabs = {"cws": ["B-W", "I-W"], "dep": RELATIONS}
    config = {"nerual": True, "model": model, "vocabs": vocabs}  # LTP's own spelling
    (directory / "config.json").write_text(json.dumps(config))
    torch.manual_seed(seed)
    weights = instantiate(model).state_dict()
    weights["backbone.embeddings.position_ids"] = torch.arange(512)[None]  # saved by transformers 4
    torch.save(weights, directory / "pytorch_model.bin")
    return directory


def _create_module_config(target, **arguments):
    return {"_ltp_target_": f"ltp_core.models.{target}", **arguments}


def copy_to_hub_cache(directory, name, cache):
    """Copy `directory` into a Hugging Face `cache`, as if it had been downloaded as `name`."""
    repository, commit = cache / f"models--{name.replace('/', '--')}", "0" * 40
    shutil.copytree(directory, repository / "snapshots" / commit)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(commit)
    return cache


def save_tiny_spacy(directory, seed=0):
    """Save a pipeline whose parser is trained on one sentence, so that its arcs vary."""
    spacy.util.fix_random_seed(seed)
    nlp = spacy.blank("zh")
    nlp.add_pipe("parser", config={"min_action_freq": 1})
    arcs = {"heads": [1, 1, 3, 1], "deps": ["nsubj", "ROOT", "compound", "dobj"]}
    example = Example.from_dict(spacy.tokens.Doc(nlp.vocab, ["我", "喜欢", "足球", "比赛"]), arcs)
    optimizer = nlp.initialize(lambda: [example])
    for _ in range(5):
        nlp.update([example], sgd=optimizer)
    nlp.add_pipe("sentencizer", first=True)  # if loaded, it forbids arcs across a full stop
    nlp.to_disk(directory)
    return directory
