import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import classification_report

from dist_textgraph.evaluation.metrics import compute_scores, count_class_predictions


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 3)), min_size=1, max_size=40))
def test_scores_match_scikit_learn(pairs):
    y_true, y_pred = np.array(pairs).T
    actual = compute_scores(count_class_predictions(y_true, y_pred, 7), list("0123456"))
    expected = classification_report(y_true, y_pred, output_dict=True, zero_division=0)
    assert actual["accuracy"] == pytest.approx(expected.pop("accuracy"))
    assert actual["macro_f1"] == pytest.approx(expected.pop("macro avg")["f1-score"])
    del expected["weighted avg"]
    assert actual["per_class"].keys() == expected.keys()
    for name, row in expected.items():
        assert list(actual["per_class"][name].values()) == pytest.approx(list(row.values()))
