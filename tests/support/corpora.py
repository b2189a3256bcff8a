"""Small synthetic corpora, and helpers that build, train and inspect runs on them."""

import json
import random

import pyarrow as pa
import pyarrow.parquet as pq

from dist_textgraph.distributed.worker_context import WorkerContext
from dist_textgraph.pipeline.build import build_graph
from dist_textgraph.pipeline.settings_resolution import resolve_settings
from dist_textgraph.pipeline.train import train_model
from dist_textgraph.pipeline.training_job import create_training_context
from tools.sample import generate_tickets

TEXTGCN_OVERRIDES = {"model.name": "textgcn"}
ALL_WORDS_OVERRIDES = {"text.min_count": 1, "text.stop_words": "none"}
SMALL_MASKGCN_OVERRIDES = {
    "model.name": "maskgcn",
    "syntax.parser": "none",
    "table.width": 16,
    "model.hidden": 16,
    "train.batch_size": 32,
    "train.learning_rate": 0.005,
    "table.learning_rate": 0.2,
    "train.epochs": 10,
}


def generate_labeled_tickets(row_count, seed=0):
    """Return tickets with every third row in the test split, named by their first 0 to 3 words."""
    rows = generate_tickets(row_count, seed)
    return [
        row
        | {
            "split": "train" if index % 3 else "test",
            "name": " ".join(row["text"].split()[: index % 4]),
        }
        for index, row in enumerate(rows)
    ]


def generate_headlines(row_count, seed=0):
    """Return Chinese titles of 3 to 12 words, alternating between sport (a) and finance (b)."""
    topics = ["足球 比赛 冠军 球员 教练".split(), "股票 银行 基金 投资 利率".split()]
    rng = random.Random(seed)
    word_pools = (
        topics[index % 2] * 2 + "今天 我们 喜欢 和 的".split() for index in range(row_count)
    )
    return create_rows(
        ["".join(rng.sample(word_pool, rng.randint(3, 12))) for word_pool in word_pools]
    )


def write_parquet(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.Table.from_pylist(rows), path)
    return path


def append_row_numbers(texts):
    """Make `texts` distinct, so that a drawn split can separate them."""
    return [f"{text} row{index}" for index, text in enumerate(texts)]


def create_rows(texts):
    return [
        {"text": text, "label": "ab"[index % 2], "name": ""} for index, text in enumerate(texts)
    ]


def build_test_graph(data, output_directory, overrides=None):
    return build_graph(
        TEXTGCN_OVERRIDES | {"data.path": str(data)} | (overrides or {}), str(output_directory)
    )


def train_test_model(data, output_directory, overrides=None, **options):
    default_overrides = TEXTGCN_OVERRIDES | {"data.path": str(data), "train.epochs": 25}
    return train_model(default_overrides | (overrides or {}), str(output_directory), **options)


def create_test_context(graph, overrides=None):
    return create_training_context(
        resolve_settings(TEXTGCN_OVERRIDES | (overrides or {})),
        graph,
        WorkerContext(0, 1, "cpu", 2, lambda _: None),
        None,
    )


def build_dense_adjacency(partition):
    """Return a single worker's graph as a dense matrix, with the name block multiplied out."""
    graph, factor = partition.build_adjacency().toarray(), partition.build_name_factor().toarray()
    graph[len(partition.word_ids) :, len(partition.word_ids) :] += factor @ factor.T
    return graph


def read_predictions(run):
    return pq.read_table(run / "predictions.parquet")


def read_history(run):
    return [json.loads(line) for line in (run / "history.jsonl").read_text().splitlines()]


def snapshot_directory(directory):
    return {path: path.read_bytes() if path.is_file() else None for path in directory.rglob("*")}


def generate_unnamed_tickets(count):
    rows = generate_labeled_tickets(count)
    return [{key: value for key, value in row.items() if key != "name"} for row in rows]
