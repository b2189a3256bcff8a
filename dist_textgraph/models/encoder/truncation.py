"""Count the documents that exceed an encoder's token limit."""

import tempfile
from pathlib import Path

import pyarrow.compute as pc
import transformers

from dist_textgraph.graph.document_range import DocumentRange
from dist_textgraph.models.encoder.network import MAX_TOKEN_CHARACTERS, TOKENIZE_BATCH_SIZE
from dist_textgraph.models.encoder.version import EncoderVersion


def count_truncated_documents(version: EncoderVersion, documents: DocumentRange) -> int:
    """Tokenize `documents` with the tokenizer of `version`, without loading its weights."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory:
        for name in version.encoder_directory.list_directory():
            if not name.endswith(".safetensors"):
                Path(directory, name).write_bytes((version.encoder_directory / name).read_bytes())
        tokenizer = transformers.AutoTokenizer.from_pretrained(directory, trust_remote_code=False)
    max_tokens, truncated_count = tokenizer.model_max_length, 0
    for chunk in documents.split_evenly():
        texts = chunk.read_texts()
        is_too_long = pc.greater(pc.utf8_length(texts), MAX_TOKEN_CHARACTERS * max_tokens)
        truncated_count += is_too_long.true_count
        texts = texts.filter(pc.invert(is_too_long))
        for start in range(0, len(texts), TOKENIZE_BATCH_SIZE):
            batch = texts[start : start + TOKENIZE_BATCH_SIZE].to_pylist()
            token_ids = tokenizer(batch, truncation=True, max_length=max_tokens + 1)["input_ids"]
            truncated_count += sum(len(ids) > max_tokens for ids in token_ids)
    return truncated_count
