import json
import os
import shutil
import subprocess
import sys

import pytest
import torch
from ltp import LTP

from dist_textgraph.errors import InputError
from dist_textgraph.text.parsers import load_parser
from tests.support.parsers import (
    WORDS,
    copy_to_hub_cache,
    generate_sentences,
)


@pytest.fixture
def ltp_directory(parser_directories, tmp_path):
    """A copy of the tiny LTP model that a test may modify."""
    return shutil.copytree(parser_directories["ltp"], tmp_path / "copy")


@pytest.mark.filterwarnings("ignore:.*Encoding.words is deprecated")  # LTP's pipeline reads it
def test_ltp_heads_match_reference_pipeline(parser_directories):
    reference = LTP(str(parser_directories["ltp"]))
    reference.tokenizer.batch_encode_plus = (
        reference.tokenizer.__call__
    )  # removed in transformers 5
    sentences = [*generate_sentences(80), WORDS * 12]
    # One sentence at a time, because LTP's pipeline treats batch padding as a word.
    expected = [reference.pipeline([words], tasks=["dep"]).dep[0]["head"] for words in sentences]
    heads = load_parser("ltp", str(parser_directories["ltp"])).predict_heads(sentences)
    assert [
        [0 if head == index else head + 1 for index, head in enumerate(row)] for row in heads
    ] == expected
    assert len(set(map(tuple, heads))) > 50


def test_ltp_loads_silently_by_name_from_offline_cache(parser_directories, tmp_path):
    script = f"""
import json, sys
from dist_textgraph.text.parsers import load_parser
assert not {{"torch", "spacy", "ltp_core"}} & set(sys.modules)
load_parser("spacy", {str(parser_directories["spacy"])!r})
parser = load_parser("ltp", None)
heads = parser.predict_heads({generate_sentences(5)!a})
print(json.dumps([parser.model, parser.fingerprint, heads]))
"""
    cache = copy_to_hub_cache(parser_directories["ltp"], "LTP/small", tmp_path)
    process = subprocess.run(
        [sys.executable, "-c", script],
        env=os.environ | {"HF_HUB_CACHE": str(cache)},
        capture_output=True,
        text=True,
    )
    assert process.stderr == ""
    local = load_parser("ltp", str(parser_directories["ltp"]))
    assert json.loads(process.stdout) == [
        "LTP/small",
        local.fingerprint,
        local.predict_heads(generate_sentences(5)),
    ]


def test_ltp_loading_preserves_rng_state(parser_directories):
    initial_state = torch.get_rng_state()
    load_parser("ltp", str(parser_directories["ltp"]))
    assert torch.equal(torch.get_rng_state(), initial_state)


@pytest.mark.parametrize("missing_prefix", ["task_heads.dep.", "backbone.encoder.layer.1."])
def test_ltp_rejects_missing_weights(missing_prefix, ltp_directory):
    weights_path = ltp_directory / "pytorch_model.bin"
    torch.save(
        {
            key: value
            for key, value in torch.load(weights_path).items()
            if missing_prefix not in key
        },
        weights_path,
    )
    with pytest.raises(InputError, match=f"the weights lack {missing_prefix}"):
        load_parser("ltp", str(ltp_directory))


@pytest.mark.parametrize(
    ("missing_files", "message"),
    [
        (["config.json"], "config.json"),
        (["pytorch_model.bin"], "pytorch_model.bin"),
        (["tokenizer.json", "vocab.txt"], "no vocabulary"),
    ],
)
def test_ltp_rejects_missing_files(missing_files, message, ltp_directory):
    for name in missing_files:
        (ltp_directory / name).unlink()
    with pytest.raises(InputError, match=message):
        load_parser("ltp", str(ltp_directory))


def edit_head_configs(directory, edit):
    config = json.loads((directory / "config.json").read_text())
    edit(config["model"]["heads"])
    (directory / "config.json").write_text(json.dumps(config))


def test_ltp_rejects_model_without_dep_head(ltp_directory):
    edit_head_configs(ltp_directory, lambda heads: heads.pop("dep"))
    with pytest.raises(InputError, match="no dep head"):
        load_parser("ltp", str(ltp_directory))


def test_ltp_does_not_execute_code_from_config(ltp_directory):
    mkdir_config = {"_ltp_target_": "os.mkdir", "path": str(ltp_directory / "ran")}
    edit_head_configs(ltp_directory, lambda heads: heads.update(dep=mkdir_config))
    with pytest.raises(InputError, match=r"calls os\.mkdir"):
        load_parser("ltp", str(ltp_directory))
    assert not (ltp_directory / "ran").exists()


def test_ltp_does_not_execute_code_from_weights(ltp_directory):
    class MkdirOnUnpickle:
        def __reduce__(self):
            return os.mkdir, (str(ltp_directory / "ran"),)

    torch.save({"weight": MkdirOnUnpickle()}, ltp_directory / "pytorch_model.bin")
    with pytest.raises(InputError, match="not a file of plain tensors"):
        load_parser("ltp", str(ltp_directory))
    assert not (ltp_directory / "ran").exists()


def test_ltp_rejects_sentence_above_position_limit(parser_directories):
    with pytest.raises(InputError, match="at most 510 words"):
        load_parser("ltp", str(parser_directories["ltp"])).predict_heads([["球"] * 511])
