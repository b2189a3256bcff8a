import pytest

from dist_textgraph.config.overrides import parse_overrides
from dist_textgraph.errors import InputError


@pytest.mark.parametrize(
    ("key", "expected"),
    [("graph.windw", "graph.window"), ("windw", "graph.window"), ("x" * 10**6, "")],
    ids=["misspelled", "without-section", "unrelated"],
)
def test_unknown_setting_gets_nearest_name(key, expected):
    with pytest.raises(InputError, match=f"Did you mean {expected}") as error:
        parse_overrides({key: 1})
    assert len(str(error.value)) < 200
