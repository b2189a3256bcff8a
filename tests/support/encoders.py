"""Tiny encoders with random weights, and DeGraph-Net settings and learners for them."""

import json
import shutil
import tempfile

import sentencepiece
import torch
from transformers import AutoConfig, AutoModel, AutoTokenizer, DebertaV2Config, DebertaV2Model

from dist_textgraph.distributed.worker_context import WorkerContext
from dist_textgraph.graph.sampler_layout import SamplerGraphLayout
from dist_textgraph.models.degraph.learner import DeGraphLearner
from dist_textgraph.models.encoder import network
from dist_textgraph.models.encoder.refresh import BankRefresher
from dist_textgraph.models.encoder.version import EncoderVersion, fetch_encoder_files
from dist_textgraph.pipeline.settings_resolution import resolve_settings
from dist_textgraph.pipeline.training_job import create_training_context
from dist_textgraph.storage.path import StoragePath
from tests.support.sampler import ArraySampler
from tools.sample import generate_tickets

CHINESE_CHARACTERS = "今天和足球比赛冠军球员教练股票银行基金投资利率"


def save_tiny_deberta(directory):
    """Save a DeBERTa in the layout of microsoft/deberta-v3-base."""
    texts = [row["text"] for row in generate_tickets(300, 0)] + [CHINESE_CHARACTERS]
    directory.mkdir(parents=True, exist_ok=True)
    with (directory / "spm.model").open("wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(texts),
            model_writer=file,
            vocab_size=300,
            hard_vocab_limit=False,
            character_coverage=1,
            num_threads=1,
            minloglevel=2,
            **dict(pad_id=0, bos_id=1, eos_id=2, unk_id=3),
            **dict(pad_piece="[PAD]", bos_piece="[CLS]", eos_piece="[SEP]", unk_piece="[UNK]"),
        )
    tokenizer_config = {"do_lower_case": False, "vocab_type": "spm"}
    (directory / "tokenizer_config.json").write_text(json.dumps(tokenizer_config))
    config = DebertaV2Config(
        vocab_size=320,
        hidden_size=32,
        num_hidden_layers=2,
        num_attention_heads=2,
        intermediate_size=32,
        initializer_range=0.1,
        relative_attention=True,
        position_buckets=16,
        position_biased_input=False,
        pos_att_type=["p2c", "c2p"],
        norm_rel_ebd="layer_norm",
        share_att_key=True,
    )
    torch.manual_seed(0)
    DebertaV2Model(config).half().save_pretrained(directory)
    return directory


def save_tiny_encoder(model_type, tokenizer_directory, directory, **options):
    """Save a model of any architecture, with the tokenizer of `save_tiny_deberta`."""
    sizes = dict(vocab_size=320, hidden_size=16, num_hidden_layers=2, num_attention_heads=2)
    config = AutoConfig.for_model(model_type, **sizes | options)
    torch.manual_seed(0)
    AutoModel.from_config(config).save_pretrained(directory)
    AutoTokenizer.from_pretrained(tokenizer_directory).save_pretrained(directory)
    return directory


def get_degraph_overrides(encoder):
    """Return settings with which a tiny random encoder learns in a few seconds."""
    return {
        "model.name": "degraph",
        "encoder.name": str(encoder),
        "encoder.warmup_learning_rate": 0.01,
        "encoder.learning_rate": 0.005,
        "train.learning_rate": 0.02,
        "train.batch_size": 16,
        "train.epochs": 5,
    }


def copy_without_dropout(encoder, parent_directory):
    """Copy `encoder` with no dropout, as its masks depend on the batch shape and the rank."""
    directory = shutil.copytree(
        encoder, parent_directory / "encoder-without-dropout", dirs_exist_ok=True
    )
    config = json.loads((directory / "config.json").read_text())
    config |= {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}
    (directory / "config.json").write_text(json.dumps(config))
    return directory


def use_gpu_code_path(monkeypatch):
    """Run a GPU's padded shapes and attention on the CPU, where nothing is captured."""
    monkeypatch.setattr(network, "GPU_DEVICE_TYPES", {"cpu"})


def open_local_learner(graph, overrides, checkpoint_directory, device="cpu", is_stopping=bool):
    """Return a single worker's learner in this process, for any engine and refresh mode."""
    settings = resolve_settings(overrides)
    directory = StoragePath.from_url(checkpoint_directory)
    if not (pretrained := EncoderVersion(directory, 0)).directory.exists():
        pretrained.save_files(fetch_encoder_files(settings.encoder))
    worker = WorkerContext(0, 1, device, 1, lambda _: None, is_stopping=is_stopping)
    context = create_training_context(settings, graph, worker, directory)
    is_sampled = settings.train.engine == "sampled"
    sampler = ArraySampler(SamplerGraphLayout(graph, 1)) if is_sampled else None
    return DeGraphLearner(context, sampler, BankRefresher(graph, context.controller, None))


def create_degraph_learner(graph, overrides, parent_directory, device="cpu"):
    """Return a learner with a new checkpoint directory and its first bank."""
    learner = open_local_learner(graph, overrides, tempfile.mkdtemp(dir=parent_directory), device)
    learner.prepare_banks()
    return learner
