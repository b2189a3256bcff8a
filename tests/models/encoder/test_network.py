import shutil

import pyarrow as pa
import pytest
import safetensors.torch
import torch
import transformers

from dist_textgraph.config.model import EncoderSettings
from dist_textgraph.models.encoder.network import (
    BERT_LAYOUT_MODEL_TYPES,
    CAPTURABLE_MODEL_TYPES,
    TOKENS_PER_PASS,
    Encoder,
)
from tests.support.corpora import snapshot_directory
from tests.support.encoders import save_tiny_encoder, use_gpu_code_path

TEXTS = ["my invoice is wrong", "", "late " * 500, "足球 🙂", "refund"]


@pytest.mark.parametrize(
    "model_type", sorted(BERT_LAYOUT_MODEL_TYPES | CAPTURABLE_MODEL_TYPES | {"mpnet"})
)
def test_vectors_equal_those_of_transformers_on_each_unpadded_text(
    model_type, deberta, tmp_path, monkeypatch
):
    monkeypatch.setitem(TOKENS_PER_PASS, "cpu", 40)
    directory = deberta
    if model_type != "deberta-v2":
        directory = save_tiny_encoder(model_type, deberta, tmp_path, pad_token_id=0)
    tokenizer = transformers.AutoTokenizer.from_pretrained(directory)
    stock_model = transformers.AutoModel.from_pretrained(directory, dtype=torch.float32)
    documents = tokenizer(TEXTS, truncation=True, max_length=20)["input_ids"]
    expected = torch.cat([stock_model(torch.tensor([ids]))[0][:, 0] for ids in documents])

    encoder = Encoder.from_pretrained(str(directory), EncoderSettings(max_tokens=20))
    for instance in (encoder, Encoder.from_files(encoder.to_files())):
        torch.testing.assert_close(instance.embed_texts(pa.array(TEXTS)), expected)

    assert not encoder.is_capturable
    use_gpu_code_path(monkeypatch)
    assert encoder.is_capturable == (model_type != "mpnet")
    torch.testing.assert_close(encoder.embed_texts(pa.array(TEXTS)), expected)


def test_padding_is_rounded_up_only_on_a_gpu_and_within_the_token_limit(deberta, monkeypatch):
    encoder = Encoder.from_pretrained(str(deberta), EncoderSettings(max_tokens=20))
    short_documents, long_documents = pa.array([[5, 6, 7], []]), pa.array([[5] * 17])
    token_ids, mask = encoder.pad_documents(short_documents, 16)
    assert (token_ids.tolist(), mask.tolist()) == ([[5, 6, 7], [0] * 3], [[1] * 3, [0] * 3])
    use_gpu_code_path(monkeypatch)
    assert encoder.pad_documents(short_documents, 16).mask.shape == (2, 16)
    assert encoder.pad_documents(long_documents, 16).mask.shape == (1, 20)


def test_float16_checkpoint_loads_as_stock_deberta_in_float32(deberta):
    encoder = Encoder.from_pretrained(str(deberta), EncoderSettings())
    assert isinstance(encoder.model, transformers.DebertaV2Model)
    assert isinstance(encoder.tokenizer, transformers.DebertaV2Tokenizer)
    assert encoder.model.dtype == torch.float32


def test_bfloat16_is_close_to_float32_and_is_saved(deberta):
    float32_encoder, bfloat16_encoder = (
        Encoder.from_pretrained(str(deberta), EncoderSettings(precision=precision))
        for precision in ("auto", "bfloat16")
    )
    texts = pa.array(TEXTS)
    vectors = bfloat16_encoder.embed_texts(texts)
    assert 0 < (float32_encoder.embed_texts(texts) - vectors).abs().max() < 0.1
    assert Encoder.from_files(bfloat16_encoder.to_files()).embed_texts(texts).equal(vectors)


def save_invalid_encoder(fault, deberta, directory):
    if fault == "decoder":
        return save_tiny_encoder("gpt2", deberta, directory)
    if fault == "too few positions":
        return save_tiny_encoder("bert", deberta, directory, max_position_embeddings=16)
    if fault == "unknown name":
        return "nobody/no-such-encoder"
    shutil.copytree(deberta, directory)
    weights_file = directory / "model.safetensors"
    if fault == "no tokenizer":
        (directory / "spm.model").unlink()
    elif fault == "truncated weights":
        weights_file.write_bytes(weights_file.read_bytes()[:1000])
    elif fault == "unrelated weights":
        safetensors.torch.save_file({"other": torch.ones(1)}, weights_file)
    return directory


@pytest.mark.parametrize(
    ("fault", "expected_message"),
    [
        ("decoder", "as in a decoder"),
        ("too few positions", "16 positions, fewer than encoder.max_tokens=128"),
        ("unknown name", "no-such-encoder"),
        ("no tokenizer", "tokenizer"),
        ("truncated weights", "header"),
        ("unrelated weights", "its weights lack"),
    ],
)
def test_invalid_encoder_is_rejected_before_the_graph_is_built(
    cli, deberta, tickets, tmp_path, fault, expected_message
):
    encoder = save_invalid_encoder(fault, deberta, tmp_path / "encoder")
    files_before = snapshot_directory(tmp_path)
    flags = ("--model", "degraph", "--encoder", encoder)
    status, _, error = cli("train", "--data", tickets, "--out", tmp_path / "run", *flags)
    assert status == 2
    assert f"the encoder {encoder} cannot be loaded" in error
    assert expected_message in error
    assert "Tokenizing" not in error
    assert snapshot_directory(tmp_path) == files_before
