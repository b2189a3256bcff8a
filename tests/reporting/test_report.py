import json
from collections import Counter
from html.parser import HTMLParser

from tests.support.corpora import (
    SMALL_MASKGCN_OVERRIDES,
    generate_headlines,
    read_predictions,
    train_test_model,
    write_parquet,
)
from tests.support.inference import MARKUP, generate_inference_rows
from tools.sample import TOPICS


class ReportParser(HTMLParser):
    """Collects each section's text and the cells of its table rows."""

    def __init__(self, run):
        super().__init__()
        self.tags, self.rows, self.section, self.tag = set(), {}, "", ""
        self.text = {"": ""}
        self.feed((run / "report.html").read_text())

    def handle_starttag(self, tag, attributes):
        self.tag = tag
        self.tags.add(tag)
        if tag == "tr":
            self.rows.setdefault(self.section, []).append([])
        elif tag in ("td", "th"):
            self.rows[self.section][-1].append("")

    def handle_endtag(self, tag):
        self.tag = ""

    def handle_data(self, data):
        if self.tag == "h2":
            self.section, self.text[data] = data, ""
        elif self.tag in ("td", "th", "span"):
            self.rows[self.section][-1][-1] += data
        self.text[self.section] += data


def test_report_agrees_with_predictions(auto_run):
    run, rows = auto_run, generate_inference_rows()
    report, predictions = ReportParser(run), read_predictions(run).to_pylist()
    test_pairs = [
        (row, prediction)
        for row, prediction in zip(rows, predictions, strict=True)
        if row["split"] == "test" and row["label"]
    ]
    expected_counts = Counter(
        (row["label"], prediction["predicted"]) for row, prediction in test_pairs
    )
    header, *matrix = report.rows["Confusion matrix"]
    actual_counts = {
        (row[0], header[index]): int(count)
        for row in matrix
        for index, count in enumerate(row)
        if index and count
    }
    assert actual_counts == expected_counts

    mistakes = sorted(
        (prediction for row, prediction in test_pairs if row["label"] != prediction["predicted"]),
        key=lambda prediction: -prediction["confidence"],
    )
    errors = report.rows["The most confident errors"][1:]
    assert [row[0] for row in errors] == [prediction["id"] for prediction in mistakes[:25]]
    assert any(MARKUP in row[-1] for row in errors)
    assert not report.tags & {"script", "img", "link"}
    assert [row[0] for row in report.rows["Test rows that also occur in training"][1:]] == ["0006"]

    for name, *_, words in report.rows["Classes"][1:]:
        assert set(words.split(", ")[:5]) <= set(TOPICS[name].split())
    scores = {row[0]: row[3] for row in report.rows["Scores"]}
    majority_class = json.loads((run / "metrics.json").read_text())["majority"]["class"]
    majority_fraction = sum(row["label"] == majority_class for row, _ in test_pairs) / len(
        test_pairs
    )
    assert (scores[f"Always {majority_class}"], "Linear SVM" in scores) == (
        f"{majority_fraction:.2%}",
        True,
    )
    assert "transductive" in report.text["Scores"]


def test_maskgcn_report_shows_mad_and_inductive_scores(tmp_path):
    train_test_model(
        write_parquet(tmp_path / "data.parquet", generate_headlines(80)),
        tmp_path / "run",
        SMALL_MASKGCN_OVERRIDES,
    )
    report = ReportParser(tmp_path / "run")
    assert [row[0] for row in report.rows["MAD by layer"]] == "table characters spans words".split()
    assert "on unseen text" in report.text["Scores"]
