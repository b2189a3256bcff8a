"""The default model at and just above each documented limit, under a memory limit."""

import resource
import subprocess
import time
from collections.abc import Iterator

import numpy as np
import pandas as pd
import psutil

from dist_textgraph.config.text import MAX_VOCABULARY_SIZE
from dist_textgraph.corpus.labels import MAX_CLASS_COUNT
from tools.benchmarks.context import BenchmarkContext
from tools.benchmarks.memory import monitor_peak_memory
from tools.benchmarks.processes import PROJECT_ROOT, format_cli_command, format_set_flags
from tools.benchmarks.tables import print_header, print_row
from tools.benchmarks.untuned_corpora import write_untuned_corpus

MEMORY_LIMIT_BYTES, MAX_DOCUMENT_BYTES = 8 * 2**30, 16 * 10**6


def measure_limits(benchmark: BenchmarkContext) -> None:
    print_header("Corpus", "Exit status", "Seconds", "Peak, GB", "Last warning or error")
    data_path = benchmark.work_directory / "rows.parquet"
    for index, (title, rows, overrides) in enumerate(_generate_cases(benchmark)):
        rows.to_parquet(data_path, index=False)
        flags = ("--data", data_path, "--out", benchmark.work_directory / str(index), "--epochs", 2)
        start_time = time.perf_counter()
        with psutil.Popen(
            format_cli_command("train", *flags, *format_set_flags(overrides)),
            cwd=PROJECT_ROOT,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
        ) as driver:
            driver.rlimit(resource.RLIMIT_DATA, (MEMORY_LIMIT_BYTES, MEMORY_LIMIT_BYTES))
            with monitor_peak_memory(lambda: [driver], driver.pid) as peak_bytes:
                last_message = "".join(driver.stderr.read().splitlines()[-1:])
        seconds = time.perf_counter() - start_time
        print_row(title, driver.returncode, seconds, peak_bytes["driver"] / 1e9, last_message)


def _generate_cases(
    benchmark: BenchmarkContext,
) -> Iterator[tuple[str, pd.DataFrame, dict[str, object]]]:
    """Yield each case's title, corpus and overrides."""
    source_path = write_untuned_corpus("tenfold", benchmark.work_directory)
    rows = pd.read_parquet(source_path, columns=["text", "label"])
    ascii_text = " ".join(rows.text).encode("ascii", "ignore").decode()
    for byte_count in (MAX_DOCUMENT_BYTES, 2 * MAX_DOCUMENT_BYTES):
        long_row = rows[:1].assign(text=(2 * ascii_text)[:byte_count])
        yield f"A document of {byte_count // 10**6} MB", pd.concat([long_row, rows[1:1000]]), {}
    for class_count in (MAX_CLASS_COUNT, MAX_CLASS_COUNT + 1):
        labels = np.arange(2 * class_count) % class_count
        yield f"{class_count:,} classes", rows[: len(labels)].assign(label=labels), {}
    words = np.char.add("w", np.arange(MAX_VOCABULARY_SIZE).astype(str)).reshape(-1, 100)
    distinct_word_rows = rows[: len(words)].assign(text=list(map(" ".join, words)))
    yield f"{MAX_VOCABULARY_SIZE:,} distinct words", distinct_word_rows, {}
    for max_words in (MAX_VOCABULARY_SIZE, MAX_VOCABULARY_SIZE + 1):
        yield f"text.max_words={max_words}", distinct_word_rows, {"text.max_words": max_words}
