import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.base import clone, is_classifier
from sklearn.exceptions import DataConversionWarning, NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.utils import estimator_checks

from dist_textgraph import TextGraphClassifier
from dist_textgraph.artifacts.predictions import get_probabilities
from dist_textgraph.errors import InputError
from tests.support.corpora import (
    generate_labeled_tickets,
    read_predictions,
    snapshot_directory,
    write_parquet,
)

ROWS = generate_labeled_tickets(200)


TEXTS, LABELS = [row["text"] for row in ROWS], [row["label"] or None for row in ROWS]


NEW_TEXTS = ["refund my invoice", "late parcel", ""]


@pytest.fixture(scope="module")
def classifier():
    return TextGraphClassifier(epochs=10).fit(TEXTS, LABELS)


def test_classifier_matches_command_line(cli, tmp_path, classifier):
    data = write_parquet(
        tmp_path / "data.parquet",
        pd.DataFrame({"text": TEXTS})
        .assign(label=[row["label"] for row in ROWS])
        .to_dict("records"),
    )
    flags = ("--epochs", 10, "--set", "data.test_share=0")
    cli("train", "--data", data, "--out", tmp_path / "run", *flags)
    assert (
        classifier.transduction_.tolist()
        == read_predictions(tmp_path / "run")["predicted"].to_pylist()
    )
    for directory in (tmp_path / "run", tmp_path / "run" / "model"):
        loaded = TextGraphClassifier.load(directory)
        np.testing.assert_array_equal(
            loaded.predict_proba(NEW_TEXTS), classifier.predict_proba(NEW_TEXTS)
        )

    classifier.save(tmp_path / "saved")
    cli("predict", tmp_path / "saved", "--data", data, "--out", tmp_path / "out.parquet")
    probabilities = get_probabilities(pq.read_table(tmp_path / "out.parquet"))
    np.testing.assert_array_equal(probabilities, classifier.predict_proba(TEXTS))
    assert (tmp_path / "saved" / "report.html").exists()


@pytest.mark.parametrize(
    "make_column",
    [
        np.array,
        pa.array,
        lambda values: pa.chunked_array([values[:7], values[7:]], pa.string()),
        lambda values: pd.Series(values, index=range(len(values), 0, -1)),
        lambda values: pd.Series(values, dtype="category"),
        tuple,
    ],
)
def test_classifier_accepts_any_column_type(classifier, make_column):
    refitted = clone(classifier).fit(make_column(TEXTS), make_column(LABELS))
    np.testing.assert_array_equal(
        refitted.predict_proba(make_column(NEW_TEXTS)), classifier.predict_proba(NEW_TEXTS)
    )


def test_classifier_accepts_table_with_names(classifier):
    frame = pd.DataFrame(ROWS).rename(columns=str.title)
    classifier_with_names = clone(classifier).fit(frame, LABELS)
    assert "Names count" in classifier_with_names.metrics_["choices"][1]
    assert classifier_with_names.predict(pa.table({"text": [""], "name": ["refund invoice"]})) == [
        "billing"
    ]
    for table in (
        pd.DataFrame({"body": NEW_TEXTS[:2]}),
        {"text": NEW_TEXTS[:2], "name": [1, None]},
    ):
        assert classifier.predict(table).tolist() == ["billing", "delivery"]


@pytest.mark.parametrize("values", [[2, 10, 33, 100], [0.5, 2.0, 10.0, 11.5]])
def test_labels_keep_their_type_and_order(tmp_path, values):
    value_by_label = dict(zip(sorted(set(LABELS) - {None}), values, strict=True))
    model = TextGraphClassifier("linear").fit(TEXTS, list(map(value_by_label.get, LABELS)))
    model.save(tmp_path / "run")
    for candidate in (
        model,
        TextGraphClassifier.load(tmp_path / "run"),
        pickle.loads(pickle.dumps(model)),
    ):
        assert candidate.classes_.tolist() == values
        assert candidate.predict(NEW_TEXTS[:2]).tolist() == values[:2]
        assert candidate.predict_proba(NEW_TEXTS[:2]).argmax(axis=1).tolist() == [0, 1]
        assert candidate.predict([]).shape == (0,)


def test_classifier_works_in_cross_val_score():
    texts, labels = zip(
        *((text, label) for text, label in zip(TEXTS, LABELS, strict=True) if label), strict=True
    )
    model = TextGraphClassifier(epochs=5, settings={"model.hidden": 16})
    assert is_classifier(model)
    assert cross_val_score(model, texts, labels, cv=2, error_score="raise").min() > 0.75
    assert cross_val_score(model, texts, labels, cv=2, scoring="neg_log_loss").min() > -0.7


def test_save_replaces_run_only_with_overwrite(tmp_path, classifier):
    TextGraphClassifier("linear").fit(TEXTS, LABELS).save(tmp_path / "run")
    snapshot = snapshot_directory(tmp_path)
    with pytest.raises(InputError, match="holds a run"):
        classifier.save(tmp_path / "run")
    assert snapshot_directory(tmp_path) == snapshot
    classifier.save(tmp_path / "run", overwrite=True)
    assert TextGraphClassifier.load(tmp_path / "run").model == "auto"
    assert not (tmp_path / "run" / "model" / "terms.parquet").exists()


@pytest.mark.parametrize(
    ("texts", "labels", "message"),
    [
        ("one text", ["a"], "got one text"),
        (["x", "y"], ["a"], "X has 2 and y has 1"),
        ([1, 2], ["a", "b"], "must be strings"),
        (["x", "y"], ["a", 1], "not one column of one type"),
        (["x", "y"], [["a", "b"], ["b"]], "1d array"),
        (["x", "y"], [b"a", b"b"], "a label must be"),
        (["x", "y"], "ab", "got one text"),
        ({"x", "y"}, ["a", "b"], "must be a sequence"),
        (["x", "y"], ["a", "a "], "only one class"),
        (["x", "y"], [None, None], "no labelled rows"),
        ([], [], "no rows"),
    ],
)
def test_invalid_input_raises_descriptive_error(texts, labels, message):
    model = TextGraphClassifier()
    with pytest.raises(InputError, match=message):
        model.fit(texts, labels)
    with pytest.raises(NotFittedError):
        model.predict(NEW_TEXTS)


@pytest.mark.parametrize("make_table", [lambda rows: np.array(rows, object), pd.DataFrame, list])
def test_fit_accepts_keywords_and_column_vectors(classifier, make_table):
    X, y = (make_table([[value] for value in values]) for values in (TEXTS, LABELS))
    with pytest.warns(DataConversionWarning):
        refitted = clone(classifier).fit(X=X, y=y)
    np.testing.assert_array_equal(refitted.transduction_, classifier.transduction_)


def test_record_is_one_document(classifier):
    record = {"text": "refund my invoice \ud83d", "name": "x"}
    for X in ({"text": record["text"]}, record, [record], pd.Series(record, dtype=object)):
        assert classifier.predict(X).tolist() == ["billing"]
    with pytest.raises(ValueError, match="got one text"):
        classifier.predict("refund")


def test_minus_one_is_a_class_among_numbers_and_unlabeled_among_strings():
    texts = ["good fine", "bad poor"] * 5
    model = TextGraphClassifier("linear").fit(texts, [1, -1] * 4 + [None, np.nan])
    assert model.transduction_.tolist() == [1, -1] * 5
    model.fit(texts, np.array(["a", "b"] * 4 + [-1, -1], object))
    assert model.transduction_.tolist() == ["a", "b"] * 5


def test_label_spellings_merge_as_in_files():
    texts, labels = (
        ["good fine", "bad poor"] * 4,
        ["Pos", "neg"] * 2 + ["pos", "neg ", "NULL", "NEG"],
    )
    assert TextGraphClassifier("linear").fit(texts, labels).classes_.tolist() == ["Pos", "neg"]


def test_score_skips_unlabeled_rows_and_accepts_any_spelling(classifier):
    texts = ["refund my invoice"] * 5
    labels = ["BILLING", None, "login", "", "NULL"]
    assert classifier.score(texts, labels) == 0.5
    assert classifier.score(X=texts, y=labels, sample_weight=[3, 9, 1, 9, 9]) == 0.75
    with pytest.raises(InputError, match="no labelled rows"):
        classifier.score(texts, [None] * 5)


def test_nested_settings_can_be_set_and_searched():
    settings = {"text": {"max_terms": 50}}
    model = TextGraphClassifier("linear", settings=settings).set_params(settings__graph__window=5)
    assert model.settings == {"text.max_terms": 50, "graph.window": 5}
    assert settings == {"text": {"max_terms": 50}}
    search = GridSearchCV(
        model, {"settings__text__max_terms": [1, 500]}, cv=[(range(99), range(99, 200))]
    )
    assert (
        search.fit(TEXTS, LABELS).best_estimator_.get_params()["settings__text__max_terms"] == 500
    )


class NumericAdapter(TextGraphClassifier):
    """Writes each numeric feature as a word, so that scikit-learn's numeric checks can run."""

    def fit(self, X, y):
        return super().fit(self._format_rows(X), y)

    def predict_proba(self, X):
        return super().predict_proba(self._format_rows(X))

    def _format_rows(self, X):
        bins = np.clip(np.asarray(X, float) * 2 + 10, 0, 25).astype(int)
        return [" ".join(f"f{index}v{value}" for index, value in enumerate(row)) for row in bins]


@pytest.mark.parametrize(
    "check_name",
    """
    estimator_cloneable estimator_repr estimator_tags_renamed valid_tag_types mixin_order
    no_attributes_set_in_init do_not_raise_errors_in_init_or_set_params get_params_invariance
    set_params parameters_default_constructible estimators_unfitted estimators_overwrite_params
    dont_overwrite_parameters estimators_fit_returns_self fit_score_takes_y fit_check_is_fitted
    fit_idempotent estimators_pickle pipeline_consistency readonly_memmap_input
    classifier_data_not_an_array classifiers_classes classifiers_one_label supervised_y_2d
    requires_y_none methods_subset_invariance methods_sample_order_invariance
    """.split(),
)
def test_scikit_learn_estimator_check(check_name):
    getattr(estimator_checks, f"check_{check_name}")("NumericAdapter", NumericAdapter("linear"))
