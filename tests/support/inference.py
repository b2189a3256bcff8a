"""A corpus and a trained run for the tests of reports, explanations and serving."""

from tests.support.corpora import (
    generate_labeled_tickets,
    train_test_model,
    write_parquet,
)

MARKUP = "<script>alert(1)</script><img src=x onerror=alert(2)>"


def generate_inference_rows():
    """Return tickets where row 3 has markup and a wrong label, and row 6 duplicates row 1."""
    rows = generate_labeled_tickets(600)
    rows[3] |= {
        "text": f"{MARKUP} invoice refund charge receipt",
        "label": "login",
        "id": MARKUP[:30],
    }
    rows[6] |= {key: rows[1][key] for key in ("text", "name", "label")}
    return rows


def train_inference_run(directory):
    rows = generate_inference_rows()
    train_test_model(
        write_parquet(directory / "data.parquet", rows), directory / "run", {"model.name": "auto"}
    )
    return directory / "run"
