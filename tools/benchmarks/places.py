"""POI GCN: accuracy, epoch time against the explicit graph, and scaling on generated places."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from scipy.sparse import block_diag, csr_array

from dist_textgraph.config.data import YELP_CATEGORIES
from tools.benchmarks.context import CONFIG_DIRECTORY, BenchmarkContext, read_named_config
from tools.benchmarks.processes import run_cli, run_python
from tools.benchmarks.runs import (
    SUMMARY_TITLES,
    read_epoch_seconds,
    read_metrics,
    summarize_runs,
    train_seeds,
)
from tools.benchmarks.speed import time_epoch, time_peer_epoch
from tools.benchmarks.tables import print_header, print_row

WORDS_PER_REVIEW, TIMED_EPOCH_COUNT = 110, 11


def measure_accuracy(benchmark: BenchmarkContext) -> None:
    print_header("Model", *SUMMARY_TITLES)
    config_paths = sorted(CONFIG_DIRECTORY.glob("poi-*.yaml"), reverse=True)
    variants = {"poi": {}} | {path.stem: read_named_config(path.stem) for path in config_paths}
    for name, config in variants.items():
        runs = train_seeds(benchmark, benchmark.get_places_overrides() | config, name)
        print_row(name, *summarize_runs(runs))


def measure_epoch(benchmark: BenchmarkContext) -> None:
    """Compare the factored name block with a peer that trains on its explicit edges."""
    print_header("Explicit edges", "Factored entries", "Ours, s", "torch, s", "Speed-up")
    overrides = benchmark.get_places_overrides()
    seconds, partition = time_epoch(overrides, benchmark.work_directory / "run", TIMED_EPOCH_COUNT)
    word_count, factor = partition.graph.word_count, partition.build_name_factor()
    name_edges = block_diag([csr_array((word_count, word_count)), factor @ factor.T])
    adjacency = partition.build_adjacency() + name_edges
    frame = pd.read_parquet(overrides["data.path"])
    peer_seconds = time_peer_epoch(benchmark, frame, adjacency, TIMED_EPOCH_COUNT)
    entry_counts = (f"{adjacency.nnz:,}", f"{partition.graph.edge_count + factor.nnz:,}")
    print_row(*entry_counts, seconds, peer_seconds, peer_seconds / seconds)


def measure_scaling(benchmark: BenchmarkContext) -> None:
    """Time `train` for five epochs on a table of places and a table of reviews."""
    print_header("Places", "Seconds", "An epoch, s", "Peak, MB")
    directory = benchmark.work_directory
    places_path, reviews_path = directory / "places.parquet", directory / "reviews.parquet"
    flags = ("--model", "poi", "--data", places_path, "--reviews", reviews_path, "--epochs", 5)
    for place_count in (50_000, 125_000, 250_000, 500_000):
        table = _generate_places(benchmark, place_count, words_per_place=50)
        pq.write_table(table.drop_columns("text"), places_path)
        pq.write_table(pa.table({"place_id": table["id"], "text": table["text"]}), reviews_path)
        run_directory = directory / f"run-{place_count}"
        result = run_cli("train", *flags, "--out", run_directory)
        epoch_seconds = read_epoch_seconds(run_directory)
        print_row(f"{place_count:,}", result.seconds, epoch_seconds, result.peak_mb)


def measure_phoenix(benchmark: BenchmarkContext) -> None:
    """Time `train` on as many places and words as the paper's larger city, in Yelp's layout."""
    print_header("Places", "Reviews", "Words a place", "Epochs", "Seconds", "Peak, MB", "Accuracy")
    directory = benchmark.work_directory
    places_path, reviews_path = directory / "business.json", directory / "review.json"
    places = _generate_places(benchmark, 11_125, words_per_place=2_146).to_pylist()
    reviews = [review for place in places for review in _split_into_reviews(place)]
    np.random.default_rng(0).shuffle(reviews)
    _write_json_lines(places_path, list(map(_to_yelp_business, places)))
    _write_json_lines(reviews_path, reviews)
    inputs = ("--data", places_path, "--reviews", reviews_path, "--set", "data.city=Phoenix")
    result = run_cli("train", "--model", "poi", *inputs, "--out", directory / "run")
    run = read_metrics(directory / "run")
    word_count = sum(len(place["text"].split()) for place in places)
    counts = (f"{count:,}" for count in (len(places), len(reviews), word_count // len(places)))
    print_row(*counts, run["epochs"], result.seconds, result.peak_mb, 100 * run["test"]["accuracy"])


def _generate_places(
    benchmark: BenchmarkContext, place_count: int, words_per_place: int
) -> pa.Table:
    """Each name has two class-specific words, and a fifth of the names share a third word."""
    directory = benchmark.work_directory / f"texts-{place_count}"
    size_flags = ("--documents", place_count, "--length", words_per_place)
    run_python(benchmark.generator_script, directory, *size_flags)
    table, rng = pq.read_table(directory), np.random.default_rng(0)
    class_words = [
        pc.binary_join_element_wise(
            table["label"], pa.array(rng.zipf(1.3, place_count) % 500).cast(pa.string()), "n"
        )
        for _ in range(2)
    ]
    shared_word = pa.array(np.where(rng.random(place_count) < 0.2, "cafe", ""))
    return table.append_column("name", pc.binary_join_element_wise(*class_words, shared_word, " "))


def _to_yelp_business(place: dict[str, Any]) -> dict[str, Any]:
    return {
        "business_id": place["id"],
        "name": place["name"],
        "city": "Phoenix",
        "categories": f"Something Else, {YELP_CATEGORIES[int(place['label'][1:])]}",
    }


def _split_into_reviews(place: dict[str, Any]) -> list[dict[str, Any]]:
    words = place["text"].split()
    starts = range(0, len(words), WORDS_PER_REVIEW)
    texts = (" ".join(words[start : start + WORDS_PER_REVIEW]) for start in starts)
    return [{"business_id": place["id"], "stars": 4, "text": text} for text in texts]


def _write_json_lines(path: Path, records: list[dict[str, Any]]) -> None:
    path.write_text("\n".join(map(json.dumps, records)))
