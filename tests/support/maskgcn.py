"""A tiny MaskGCN, and parsed sentences with an empty one and an unknown word."""

import pyarrow as pa
import torch

from dist_textgraph.config.model import ModelSettings
from dist_textgraph.models.maskgcn.dropout_masks import DropoutMasks, derive_mask_keys
from dist_textgraph.models.maskgcn.network import MaskGCN
from dist_textgraph.models.maskgcn.sentence_batch import SentenceBatch, encode_sentences
from dist_textgraph.text.sentences import SENTENCE_SCHEMA
from dist_textgraph.text.vocabulary_index import VocabularyIndex

TOKENS = pa.array(["", *"我喜欢足球比赛股票", "喜欢", "足球"])
WORDS = [["我", "喜欢", "足球", "比赛"], ["股票"], [], ["比赛", "新", "我", "股票", "足球", "我"]]
HEADS = [[1, 1, 3, 1], [0], [], [2, 0, 2, 2, 3, 4]]
ENCODED_SENTENCES = encode_sentences(
    pa.record_batch([WORDS, HEADS, [False] * 4], SENTENCE_SCHEMA), VocabularyIndex(TOKENS)
)
ALL_ROWS = torch.arange(len(WORDS))


def create_network(**settings):
    table = torch.randn(len(TOKENS), 8, generator=torch.Generator().manual_seed(0))
    table[0] = 0
    return MaskGCN(ModelSettings(hidden=6, **settings), table, class_count=3)


def create_batch(rows=ALL_ROWS, padding=0):
    sentences = ENCODED_SENTENCES.take(list(map(int, rows)))
    return SentenceBatch.from_encoded(sentences, "cpu", lambda length: length + padding)


def create_masks(settings, step_key=1, rows=ALL_ROWS):
    return DropoutMasks(settings, torch.tensor(derive_mask_keys(step_key)), rows)
