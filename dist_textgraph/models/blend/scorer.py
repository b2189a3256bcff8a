"""Prediction with a saved blend."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from torch import Tensor

from dist_textgraph.artifacts.model_state import ModelState
from dist_textgraph.errors import InputError
from dist_textgraph.models.blend.margins import combine_margins
from dist_textgraph.models.blend.members.base import list_saved_member_names
from dist_textgraph.models.blend.members.registry import EPOCH_MEMBER, MEMBERS
from dist_textgraph.text.batch_tokenizer import BatchTokenizer

CALIBRATION_KEY = "calibration"


class BlendScorer:
    """logits = calibrate(sum of the saved members' margins). Export applied the weights."""

    def __init__(self, state: ModelState, device: str) -> None:
        members, saved_names = [*MEMBERS, EPOCH_MEMBER], list_saved_member_names(state)
        if unknown_names := saved_names - {member.name for member in members}:
            raise InputError(
                f"the model has the member(s) {', '.join(sorted(unknown_names))}, "
                "which this installation of dist-textgraph does not have"
            )
        self.scorers = [
            member.load_scorer(state, device) for member in members if member.name in saved_names
        ]
        self.tokenizer = state.tokenizer
        self.scale, self.damping = state.arrays[CALIBRATION_KEY].tolist()

    def extract_features(self, documents: pa.RecordBatch) -> list[Any]:
        tokenizer = BatchTokenizer(documents, self.tokenizer)
        return [scorer.extract_features(tokenizer) for scorer in self.scorers]

    def find_rows_with_features(self, features: list[Any]) -> NDArray[np.bool_]:
        masks = [
            scorer.find_rows_with_features(member_features)
            for scorer, member_features in zip(self.scorers, features, strict=True)
        ]
        return np.logical_or.reduce(masks)

    def compute_logits(self, features: list[Any]) -> Tensor:
        margins = [
            scorer.compute_margins(member_features)
            for scorer, member_features in zip(self.scorers, features, strict=True)
        ]
        return combine_margins(margins, self.scale, self.damping)
