"""`Encoder`: a Hugging Face model and tokenizer that map each document to one vector."""

import logging
import math
import os
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
import transformers
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from dist_textgraph.config.model import EncoderSettings
from dist_textgraph.errors import InputError
from dist_textgraph.models.encoder.deberta import run_deberta, supports_windowed_attention
from dist_textgraph.runtime.precision import supports_bfloat16
from dist_textgraph.runtime.transfer import copy_to_device
from dist_textgraph.training.length_buckets import bucket_by_length

MAX_TOKEN_CHARACTERS = 64  # bounds a text's length, as a tokenizer reads it all before truncating
TOKENS_PER_PASS = {"cpu": 1024, "cuda": 32_768}  # a CPU is fastest while a pass fits in its cache
TOKENIZE_BATCH_SIZE = 4096
BERT_LAYOUT_MODEL_TYPES = {"bert", "roberta", "xlm-roberta", "deberta-v2", "electra"}

GPU_DEVICE_TYPES = {"cuda"}
CAPTURABLE_MODEL_TYPES = {"bert", "roberta", "xlm-roberta", "electra", "distilbert"}
TENSOR_CORE_ALIGNMENT = 8
MASKED_SCORE = -1e4  # finite, so that a row with no tokens has finite states and gradients
# cuDNN's attention is left out because it builds a new plan for each shape.
ATTENTION_BACKENDS = [SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]

log = logging.getLogger(__name__)

transformers.logging.set_verbosity_error()  # its warnings list every checkpoint's unused heads
transformers.logging.disable_progress_bar()
# Otherwise transformers asks the hub to convert a pickled checkpoint, and downloads both copies.
os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")


class TokenBatch(NamedTuple):
    """Both tensors are int64, (documents, length)."""

    token_ids: Tensor
    mask: Tensor
    """1 for a token, and 0 for padding."""


class Encoder(nn.Module):
    """Pools the last hidden states H, (documents, tokens, width), into (documents, width) vectors.

        x = H[:, 0]                             if encoder.pooling is "first"
        x = the mean of H over unpadded tokens  if encoder.pooling is "mean"

    The token limit, the pooling and the precision are stored in the model's own files, so every
    process that loads them computes the same vectors.
    """

    def __init__(self, source: str, **load_options: Any) -> None:
        super().__init__()
        self.tokenizer: Any = transformers.AutoTokenizer.from_pretrained(
            source, trust_remote_code=False
        )
        self.model, loading_info = transformers.AutoModel.from_pretrained(
            source,
            dtype=torch.float32,  # the stored type may be float16, in which DeBERTa overflows
            attn_implementation=None,  # a config may name a kernel to fetch from the hub and import
            trust_remote_code=False,
            output_loading_info=True,
            **load_options,
        )
        if missing_keys := [key for key in loading_info["missing_keys"] if "pooler" not in key]:
            raise ValueError(f"its weights lack {min(missing_keys)}")
        config = self.model.config
        self.width: int = config.hidden_size
        self._pad_token_id: int = self.tokenizer.pad_token_id or 0
        if config.model_type in BERT_LAYOUT_MODEL_TYPES and config.num_hidden_layers > 1:
            _skip_unpooled_tokens(self.model)

    @classmethod
    def from_pretrained(cls, source: str, settings: EncoderSettings) -> "Encoder":
        """Load and validate the encoder that `source` names on the hub or in a local directory."""
        try:
            encoder = cls(source)
            max_tokens = min(settings.max_tokens, encoder.tokenizer.model_max_length)
            if max_tokens < settings.max_tokens:
                log.warning(
                    "The encoder %s reads at most %d tokens, fewer than encoder.max_tokens=%d",
                    settings.name,
                    max_tokens,
                    settings.max_tokens,
                )
            encoder.tokenizer.model_max_length = max_tokens
            encoder.model.config.textgraph_precision = settings.precision
            encoder.model.config.textgraph_pooling = settings.pooling
            encoder._validate_model()
        except Exception as error:  # the hub, the file readers and each architecture have their own
            raise InputError(
                f"the encoder {settings.name} cannot be loaded: {str(error).strip()}\n"
                "Set --encoder to the name or directory of a Hugging Face text encoder"
            ) from error
        return encoder

    @classmethod
    def from_files(cls, files: Mapping[str, bytes]) -> "Encoder":
        """Load the result of `to_files`."""
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory:
            for name, content in files.items():
                Path(directory, name).write_bytes(content)
            return cls(directory, use_safetensors=True, local_files_only=True)

    def to_files(self) -> dict[str, bytes]:
        """Return the contents, by file name, of the directory that transformers saves."""
        with tempfile.TemporaryDirectory() as directory:
            self.tokenizer.save_pretrained(directory)
            self.model.save_pretrained(directory)
            return {file.name: file.read_bytes() for file in Path(directory).iterdir()}

    def tokenize_texts(self, texts: pa.StringArray) -> pa.LargeListArray:
        """Return each text's token ids, truncated to the token limit."""
        max_characters = MAX_TOKEN_CHARACTERS * self.tokenizer.model_max_length
        texts = pc.utf8_slice_codeunits(texts, 0, max_characters)
        list_type = pa.large_list(pa.int32())
        chunks = [pa.array([], list_type)]
        for start in range(0, len(texts), TOKENIZE_BATCH_SIZE):
            batch = texts[start : start + TOKENIZE_BATCH_SIZE].to_pylist()
            chunks.append(pa.array(self.tokenizer(batch, truncation=True)["input_ids"], list_type))
        return pa.concat_arrays(chunks)

    @property
    def is_on_gpu(self) -> bool:
        return self.model.device.type in GPU_DEVICE_TYPES

    @property
    def is_capturable(self) -> bool:
        """Whether a CUDA graph can capture `forward`, which then never waits for the GPU."""
        config = self.model.config
        return self.is_on_gpu and (
            config.model_type in CAPTURABLE_MODEL_TYPES or supports_windowed_attention(config)
        )

    def pad_documents(self, documents: pa.LargeListArray, length_multiple: int = 1) -> TokenBatch:
        """Pad token ids to the longest document, and copy them to the device.

        If the encoder is capturable, the length is rounded up to a multiple of `length_multiple`,
        or to the token limit.
        """
        lengths = documents.value_lengths().to_numpy()
        length = max(int(lengths.max()), 1)
        if self.is_capturable:
            length = min(length + -length % length_multiple, self.tokenizer.model_max_length)
        is_token = np.arange(length) < lengths[:, None]
        padded = np.stack([np.full(is_token.shape, self._pad_token_id, np.int64), is_token])
        padded[0, is_token] = documents.flatten().to_numpy()
        return TokenBatch(*copy_to_device(padded, self.model.device))

    def forward(self, tokens: TokenBatch) -> Tensor:
        """Return float32 vectors, (documents, width)."""
        with torch.autocast(self.model.device.type, torch.bfloat16, enabled=self._uses_bfloat16()):
            states = self._compute_states(*tokens)
        if _uses_mean_pooling(self.model.config):
            token_counts = tokens.mask.sum(1, keepdim=True).clamp(min=1)
            return (states.float() * tokens.mask[..., None]).sum(1) / token_counts
        return states[:, 0].float()

    def embed_texts(self, texts: pa.StringArray) -> Tensor:
        """Return (texts, width) vectors, with no dropout or gradient."""
        return self.embed_tokens(self.tokenize_texts(texts))

    @torch.no_grad()
    def embed_tokens(self, documents: pa.LargeListArray) -> Tensor:
        """Embed the result of `tokenize_texts`, in passes of documents with similar lengths."""
        self.eval()
        device, lengths = self.model.device, documents.value_lengths().to_numpy()
        vectors = torch.empty(len(documents), self.width, device=device)
        for rows in bucket_by_length(lengths, TOKENS_PER_PASS[device.type]):
            tokens = self.pad_documents(documents.take(rows), TENSOR_CORE_ALIGNMENT)
            vectors.index_copy_(0, copy_to_device(rows, device), self(tokens))
        return vectors

    def _compute_states(self, token_ids: Tensor, mask: Tensor) -> Tensor:
        if not self.is_capturable:
            return self.model(input_ids=token_ids, attention_mask=mask).last_hidden_state
        # transformers reads a 2-D mask on the host, but passes a 4-D one straight to attention.
        key_bias = (1 - mask[:, None, None]) * MASKED_SCORE
        with sdpa_kernel(ATTENTION_BACKENDS):
            if supports_windowed_attention(self.model.config):
                return run_deberta(self.model, token_ids, mask, key_bias)
            return self.model(input_ids=token_ids, attention_mask=key_bias).last_hidden_state

    def _uses_bfloat16(self) -> bool:
        precision, device = self.model.config.textgraph_precision, self.model.device
        if precision == "auto":  # CPUs predict in float32, so that all give the same prediction
            return supports_bfloat16(device) and (self.training or device.type == "cuda")
        return precision == "bfloat16"

    def _validate_model(self) -> None:
        """Raise `ValueError` unless the model encodes a maximum-length text bidirectionally."""
        special_ids = set(self.tokenizer.all_special_ids)
        token_ids = sorted(set(self.tokenizer.get_vocab().values()) - special_ids)
        if len(token_ids) < 2:
            raise ValueError("its tokenizer has no vocabulary")
        max_tokens = self.tokenizer.model_max_length
        position_count = getattr(self.model.config, "max_position_embeddings", math.inf)
        if max_tokens > position_count:
            raise ValueError(
                f"it has {position_count} positions, fewer than encoder.max_tokens={max_tokens}"
            )
        documents = [[token_ids[0]] + [token_ids[index]] * (max_tokens - 1) for index in (0, -1)]
        with torch.no_grad():
            first_vector, second_vector = self(self.pad_documents(pa.array(documents)))
        if torch.allclose(first_vector, second_vector, rtol=0, atol=1e-6):
            raise ValueError("its first token does not attend to later tokens, as in a decoder")


def _uses_mean_pooling(config: Any) -> bool:
    return config.textgraph_pooling == "mean"


def _skip_unpooled_tokens(model: Any) -> None:
    """Drop all but the first token after the last attention, unless the pooling needs them."""
    config = model.config

    def select_pooled_tokens(_: nn.Module, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        return inputs if _uses_mean_pooling(config) else tuple(states[:, :1] for states in inputs)

    model.encoder.layer[-1].attention.output.register_forward_pre_hook(select_pooled_tokens)
