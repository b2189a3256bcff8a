from dataclasses import replace

import pytest

from dist_textgraph.models.blend.members.linear import LinearMember
from dist_textgraph.models.blend.selection import create_members
from tests.support.corpora import build_test_graph, create_test_context


@pytest.fixture
def context(tmp_path, tickets):
    """Most rows are held out, so that every member without an encoder applies."""
    context = create_test_context(
        build_test_graph(tickets, tmp_path / "graph", {"model.name": "auto"})
    )
    train = replace(context.labels.train, global_row_count=100)
    return replace(context, labels=replace(context.labels, train=train))


def list_member_names(context, budget_multiple):
    budget = budget_multiple * LinearMember.estimate_memory(context)
    return [member.name for member in create_members(replace(context, memory_budget=budget))]


def test_all_applicable_members_are_created_if_they_fit(context, caplog):
    assert list_member_names(context, 100) == ["linear", "phrases", "self-trained"]
    assert not caplog.messages


def test_later_members_are_skipped_if_they_do_not_fit(context, caplog):
    assert list_member_names(context, 1.5) == ["linear"]
    assert "Skipping the phrases model" in caplog.text
    assert "Skipping the self-trained model" in caplog.text


def test_member_is_skipped_without_its_dependency(context, monkeypatch):
    monkeypatch.setattr(LinearMember, "is_applicable", lambda context: False)
    assert list_member_names(context, 100) == ["phrases"]
