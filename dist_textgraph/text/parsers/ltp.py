"""A dependency parser from LTP's network and tree decoder, without LTP's loader and pipeline.

The loader and the pipeline predate transformers 5. On segmented input, the pipeline also appends a
word to each padded sentence, and drops words that have no tokens or lie beyond its token limit.
"""

import json
import pickle
from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate, chain
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub import snapshot_download
from huggingface_hub.utils.tqdm import disable_progress_bars
from ltp_core.models.components.graph import BiaffineClassifier
from ltp_core.models.ltp_model import LTPModule
from ltp_core.models.processor import WordsWithHead
from ltp_core.models.utils import load_transformers
from ltp_extension.algorithms import eisner
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from dist_textgraph.errors import InputError
from dist_textgraph.text.parsers import hash_files

WEIGHTS_FILE_NAME = "pytorch_model.bin"
TOKENS_PER_BATCH = 1024
# An allowlist, because LTP's loader calls any Python function that config.json names.
ALLOWED_FACTORIES = {
    factory.__name__: factory for factory in (BiaffineClassifier, WordsWithHead, load_transformers)
}

SentenceTokens = list[list[int]]  # the token ids of each word


class LtpParser:
    """A `DependencyParser` with a transformer encoder, biaffine arc scores and Eisner decoding."""

    def __init__(self, model: str) -> None:
        self.model, directory = model, Path(model)
        if not directory.is_dir():
            with disable_progress_bars():
                patterns = ["*.json", "*.txt", WEIGHTS_FILE_NAME]
                directory = Path(snapshot_download(model, allow_patterns=patterns))
        self._network = _load_network(directory)
        config = self._network.backbone.config
        self._tokenizer: Any = transformers.AutoTokenizer.from_pretrained(
            directory, config=config, trust_remote_code=False
        )
        if len(self._tokenizer) <= len(self._tokenizer.all_special_ids):
            raise ValueError("the tokenizer has no vocabulary")
        self._max_token_count: int = config.max_position_embeddings - 2  # between [CLS] and [SEP]
        self.fingerprint = f"ltp-{hash_files([directory / WEIGHTS_FILE_NAME])}"

    def predict_heads(self, sentences: Sequence[Sequence[str]]) -> list[list[int]]:
        tokens = self._tokenize(sentences)
        rows_by_length = defaultdict(list)  # equal-length batches need no padding
        for row, sentence in enumerate(tokens):
            if sentence:
                rows_by_length[sum(map(len, sentence))].append(row)
        heads: list[list[int]] = [[] for _ in sentences]
        for length, rows in rows_by_length.items():
            batch_size = max(TOKENS_PER_BATCH // length, 1)
            for start in range(0, len(rows), batch_size):
                batch_rows = rows[start : start + batch_size]
                for row, scores in zip(
                    batch_rows,
                    self._score_arcs([tokens[index] for index in batch_rows]),
                    strict=True,
                ):
                    heads[row] = _decode_tree(scores)
        return heads

    def _tokenize(self, sentences: Sequence[Sequence[str]]) -> list[SentenceTokens]:
        words = list(set(chain.from_iterable(sentences)))
        if not words:
            return [[] for _ in sentences]
        ids = self._tokenizer(words, add_special_tokens=False, verbose=False)["input_ids"]
        unknown = [self._tokenizer.unk_token_id]  # for words with no tokens, such as a lone accent
        tokens_by_word = {word: tokens or unknown for word, tokens in zip(words, ids, strict=True)}
        return [
            self._truncate_words([tokens_by_word[word] for word in sentence])
            for sentence in sentences
        ]

    def _truncate_words(self, sentence: SentenceTokens) -> SentenceTokens:
        """Shorten the longest words until `sentence` has at most `_max_token_count` tokens.

        A Hangul syllable is up to 3 tokens. The network represents a word by its first token, so
        the other tokens can be dropped.
        """
        if len(sentence) > self._max_token_count:
            raise InputError(
                f"the ltp parser {self.model} reads at most {self._max_token_count} words, "
                f"but a sentence has {len(sentence)}"
            )
        while sum(map(len, sentence)) > self._max_token_count:
            max_length = max(map(len, sentence))
            sentence = [word[: max_length - 1] for word in sentence]
        return sentence

    @torch.inference_mode()
    def _score_arcs(self, sentences: list[SentenceTokens]) -> list[Tensor]:
        """Return (dependent, head) scores of shape (words + 1, words + 1) for each sentence.

        Index 0 is the root. All `sentences` must have the same token count.
        """
        cls_id, sep_id = self._tokenizer.cls_token_id, self._tokenizer.sep_token_id
        ids = torch.tensor([[cls_id, *chain.from_iterable(words), sep_id] for words in sentences])
        starts = [torch.tensor([0, *accumulate(map(len, words[:-1]))]) for words in sentences]
        scores = self._network(
            "dep", ids, torch.ones_like(ids), word_index=pad_sequence(starts, batch_first=True)
        ).arc_logits
        sizes = [len(words) + 1 for words in sentences]
        return [padded[:size, :size] for padded, size in zip(scores, sizes, strict=True)]


def _decode_tree(scores: Tensor) -> list[int]:
    """Return each word's head in the highest-scoring projective tree. A root is its own head."""
    [heads] = eisner(scores.flatten().tolist(), [len(scores)], True)  # True omits the root's head
    return [head - 1 if head else word for word, head in enumerate(heads)]


def _load_network(directory: Path) -> Any:
    """Load the encoder and the `dep` head, one of the six task heads that a model may have."""
    model_config = json.loads((directory / "config.json").read_bytes()).get("model", {})
    if "dep" not in model_config.get("heads", {}):
        raise ValueError("config.json has no dep head")
    with torch.random.fork_rng(devices=[]):  # initialization must not advance the run's RNG
        network = LTPModule(
            _instantiate(model_config["backbone"]),
            heads={"dep": _instantiate(model_config["heads"]["dep"])},
            processor={"dep": _instantiate(model_config["processor"]["dep"])},
        ).float()
    try:
        weights = torch.load(directory / WEIGHTS_FILE_NAME, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:  # torch's message recommends an unsafe load
        raise ValueError(f"{WEIGHTS_FILE_NAME} is not a file of plain tensors") from error
    if missing_keys := network.load_state_dict(weights, strict=False).missing_keys:
        raise ValueError(f"the weights lack {missing_keys[0]}")
    return network.eval()


def _instantiate(module_config: dict[str, Any]) -> Any:
    """Build the module that an entry of config.json describes, if its factory is allowed."""
    arguments = dict(module_config)
    target = arguments.pop("_ltp_target_")
    name = target.rpartition(".")[2]
    if name not in ALLOWED_FACTORIES:
        raise ValueError(f"config.json calls {target}, which is not a component of LTP's parser")
    return ALLOWED_FACTORIES[name](**arguments)
