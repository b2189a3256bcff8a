"""A blend member is one class and one registry line. This one classifies by document length."""

import random

import numpy as np
import pyarrow.compute as pc
import pytest
import torch

from dist_textgraph import TextGraphClassifier
from dist_textgraph.errors import InputError
from dist_textgraph.models.blend.members.base import BlendMember
from dist_textgraph.models.blend.members.registry import MEMBERS


def compute_length_margins(lengths, class_means):
    return -(torch.tensor(lengths, dtype=torch.float32)[:, None] - class_means).abs()


class LengthMember(BlendMember):
    name = "length"
    prior_weight = 0.3

    def fit(self, *splits):
        lengths = self.context.partition.documents.read_term_counts().sum(axis=1)
        rows = torch.cat([split.rows for split in splits]).numpy()
        targets = torch.cat([split.targets for split in splits]).numpy()
        self.class_means = np.float32(np.bincount(targets, lengths[rows]) / np.bincount(targets))
        return compute_length_margins(lengths, torch.from_numpy(self.class_means))

    def export_state(self, state, factor):
        state.arrays["length.means"] = self.class_means
        state.arrays["length.factor"] = np.array(factor, np.float32)

    @classmethod
    def load_scorer(cls, state, device):
        return LengthScorer(state.arrays["length.means"], state.arrays["length.factor"].item())


class LengthScorer:
    def __init__(self, class_means, factor):
        self.class_means, self.factor = torch.from_numpy(class_means), factor

    def extract_features(self, tokenizer):
        return pc.list_value_length(tokenizer.tokenize_terms().to_arrow()).to_numpy()

    def find_rows_with_features(self, features):
        return features > 0

    def compute_margins(self, features):
        return compute_length_margins(features, self.class_means) * self.factor


@pytest.fixture
def registered_member():
    MEMBERS.append(LengthMember)
    yield
    if LengthMember in MEMBERS:
        MEMBERS.remove(LengthMember)


def generate_repeated_words(count, seed):
    """A text repeats one word as often as its label says, which a unit vector cannot express."""
    generator = random.Random(seed)
    labels = [generator.choice([3, 4, 5, 6]) for _ in range(count)]
    return [f"word{generator.randrange(20)} " * label for label in labels], labels


@pytest.mark.usefixtures("registered_member")
def test_external_member_trains_saves_loads_and_predicts(tmp_path):
    model = TextGraphClassifier().fit(*generate_repeated_words(600, seed=0))
    scores = model.metrics_["parts"]
    assert scores["length"]["share"] > 0.5 > scores["linear"]["val"]["accuracy"]
    model.save(tmp_path / "run")
    texts, labels = generate_repeated_words(100, seed=1)
    assert TextGraphClassifier.load(tmp_path / "run").score(texts, labels) == 1

    MEMBERS.remove(LengthMember)
    with pytest.raises(InputError, match=r"member\(s\) length"):
        TextGraphClassifier.load(tmp_path / "run").predict(texts)
