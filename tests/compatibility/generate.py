"""Write the archive that `test_stored_artifacts.py` reads, with the code of this checkout.

    python -m tests.compatibility.generate tests/compatibility/NAME.tar.xz [CASE...]

Add an archive when a stored format changes. Never regenerate one: its purpose is to contain files
that earlier code wrote. The archive has:

    corpora/LANGUAGE.parquet, corpora/LANGUAGE-unseen.parquet, encoder/
    cases.json                   the `train` arguments and corpus language of each case
    CASE/finished/               a finished run
    CASE/unseen.parquet          that run's predictions for the unseen corpus
    CASE/unfinished/             the same run, interrupted
    classifier.pickle, classifier.json    a fitted TextGraphClassifier and its predictions
"""

import json
import pickle
import signal
import sys
import tarfile
import threading
import time
from contextlib import chdir, suppress
from pathlib import Path
from shutil import rmtree
from typing import NamedTuple

from dist_textgraph import TextGraphClassifier
from dist_textgraph.cli import main
from tests.support.corpora import generate_headlines, generate_labeled_tickets, write_parquet
from tests.support.encoders import copy_encoder_without_dropout, save_tiny_deberta

# Runs record absolute paths, so the archive is written from a path that identifies no machine.
WORKING_DIRECTORY = Path("/tmp/dist-textgraph-compatibility")

# With these fractions of ROW_COUNT rows, `auto` has every member and fits their weights.
ROW_COUNT = 1000
COMMON_SETTINGS = (
    "execution.device=cpu execution.threads=1 model.hidden=8 train.solved_loss=0 "
    "data.test_share=0.6 data.val_share=0.5"
)
GCN_SETTINGS = "train.epochs=12 train.learning_rate=0.1"
ENCODER_SETTINGS = "encoder.name=encoder encoder.precision=float32"


class Case(NamedTuple):
    language: str
    settings: str
    stop_checkpoint: int = 4
    """The last checkpoint of the unfinished run. For a model with steps, it is within an epoch."""


CASES = {
    "auto-english": Case("english", f"model.name=auto {GCN_SETTINGS}"),
    "auto-chinese": Case("chinese", f"model.name=auto {GCN_SETTINGS}"),
    "auto-encoder": Case("english", f"model.name=auto {GCN_SETTINGS} {ENCODER_SETTINGS}"),
    "textgcn": Case("english", f"model.name=textgcn {GCN_SETTINGS}"),
    "poi": Case("english", f"model.name=poi {GCN_SETTINGS}"),
    "degraph": Case(
        "english",
        f"model.name=degraph train.epochs=4 train.batch_size=32 {ENCODER_SETTINGS} "
        "encoder.warmup_epochs=1 encoder.warmup_learning_rate=0.01 train.learning_rate=0.02",
        stop_checkpoint=15,
    ),
    "maskgcn": Case(
        "chinese",
        "model.name=maskgcn syntax.parser=none train.epochs=4 train.batch_size=32 table.width=8 "
        "train.learning_rate=0.01",
        stop_checkpoint=11,
    ),
    "linear": Case("english", "model.name=linear", stop_checkpoint=2),
    # The fan-out exceeds every degree, so the result does not depend on the sampler's state.
    "textgcn-sampled": Case(
        "english",
        "model.name=textgcn train.engine=sampled train.epochs=20 train.batch_size=16 "
        "train.fanout=10000",
        stop_checkpoint=13,
    ),
}

pending_manifests = []


def run_command(*arguments, expected_status=0):
    status = main([*arguments, "--quiet"])
    assert status == expected_status, f"{arguments} exited with {status}"


def interrupt_if_committed():
    with suppress(IndexError):  # no checkpoint is pending, or the other thread took it
        if pending_manifests[0].exists():
            pending_manifests.pop()
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)


def install_interrupts():
    """Send SIGINT once the pending checkpoint is committed.

    A worker in this process is interrupted exactly, at its next rename. A worker on Ray is polled,
    so it may commit a few more checkpoints.
    """

    def poll():
        while True:
            time.sleep(0.05)
            interrupt_if_committed()

    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background process ignores it
    sys.addaudithook(lambda event, _: event == "os.rename" and interrupt_if_committed())
    threading.Thread(target=poll, daemon=True).start()


def write_inputs():
    for language, generate_rows in {
        "english": generate_labeled_tickets,
        "chinese": generate_headlines,
    }.items():
        rows = [
            {column: row[column] for column in ("text", "label", "name")}
            for row in generate_rows(ROW_COUNT)
        ]
        write_parquet(Path(f"corpora/{language}.parquet"), rows)
        write_parquet(Path(f"corpora/{language}-unseen.parquet"), generate_rows(20, seed=1))
    copy_encoder_without_dropout(save_tiny_deberta(Path("original")), Path()).rename("encoder")
    rmtree("original")


def write_case(name, case):
    """Write the runs of one case, and return its entry of `cases.json`."""
    arguments = ["--data", f"corpora/{case.language}.parquet"]
    arguments += [f"--set={setting}" for setting in f"{COMMON_SETTINGS} {case.settings}".split()]
    run_command("train", *arguments, "--out", f"{name}/finished")
    unseen_path = f"corpora/{case.language}-unseen.parquet"
    run_command(
        "predict", f"{name}/finished", f"--data={unseen_path}", f"--out={name}/unseen.parquet"
    )
    checkpoint = f"{name}/unfinished/checkpoints/checkpoint-{case.stop_checkpoint}"
    pending_manifests.append(Path(checkpoint, "checkpoint.json"))
    every_step = "--set=execution.checkpoint_seconds=1e-9"
    run_command("train", *arguments, every_step, f"--out={name}/unfinished", expected_status=1)
    return {"arguments": arguments, "unseen": unseen_path}


def write_classifier():
    rows = generate_labeled_tickets(160)
    label_ids = {"billing": 30, "delivery": 4, "login": 200, "hardware": 1}
    classifier = TextGraphClassifier(epochs=12, device="cpu", settings={"model.hidden": 8})
    classifier.fit([row["text"] for row in rows], [label_ids.get(row["label"]) for row in rows])
    Path("classifier.pickle").write_bytes(pickle.dumps(classifier))
    texts = [row["text"] for row in generate_labeled_tickets(20, seed=1)]
    expected = {
        "texts": texts,
        "parameters": classifier.get_params(),
        "classes": classifier.classes_.tolist(),
        "metrics": classifier.metrics_,
        "transduction": classifier.transduction_.tolist(),
        "predictions": classifier.predict(texts).tolist(),
        "probabilities": classifier.predict_proba(texts).tolist(),
    }
    Path("classifier.json").write_text(json.dumps(expected))


def clear_owner(member):
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return member


def write_archive(archive_path, case_names):
    WORKING_DIRECTORY.mkdir()
    install_interrupts()
    with chdir(WORKING_DIRECTORY):
        write_inputs()
        cases = {name: write_case(name, CASES[name]) for name in case_names}
        Path("cases.json").write_text(json.dumps(cases, indent=2))
        write_classifier()
    with tarfile.open(archive_path, "x:xz") as archive:
        archive.add(WORKING_DIRECTORY, ".", filter=clear_owner)
    rmtree(WORKING_DIRECTORY)


if __name__ == "__main__":
    write_archive(Path(sys.argv[1]), sys.argv[2:] or CASES)
