import pytest
import torch

from dist_textgraph.distributed.communicator import Communicator
from dist_textgraph.models.blend.members.graph import GraphMember
from dist_textgraph.models.blend.members.linear import LinearMember
from dist_textgraph.models.blend.members.phrases import PhraseMember
from dist_textgraph.models.blend.weights import BlendWeightFitter
from dist_textgraph.training.labels import Split
from dist_textgraph.training.objective import SingleLabelObjective

MEMBERS = [GraphMember, LinearMember, PhraseMember]


def fit_synthetic_weights(row_count, true_weights):
    """Fit to labels that are sampled from the softmax of a known blend of random margins."""
    torch.manual_seed(0)
    margins = {member.name: torch.randn(row_count, 4) for member in MEMBERS}
    logits = sum(weight * margins[name] for name, weight in true_weights.items())
    targets = torch.multinomial(logits.softmax(dim=1), 1)[:, 0]
    val = Split(torch.arange(row_count), targets, row_count)
    return BlendWeightFitter(margins, val, SingleLabelObjective(), Communicator()).fit(MEMBERS)


def test_many_rows_recover_true_weights_and_drop_useless_member():
    weights = fit_synthetic_weights(20_000, {"graph": 3, "linear": 1})
    assert weights.by_member == pytest.approx({"graph": 0.75, "linear": 0.25}, abs=0.02)
    assert (weights.scale, weights.damping) == pytest.approx((4, 0), abs=0.15)


@pytest.mark.parametrize(("row_count", "expected"), [(0, "linear"), (4, "linear"), (100, "graph")])
def test_few_rows_use_fallback_unless_another_member_is_significantly_better(row_count, expected):
    assert fit_synthetic_weights(row_count, {"graph": 5}).by_member == {expected: 1}
