"""Each overlay's entry point and config, scaled down, as a Ray job on two hosts."""

import json
import time
from contextlib import closing, suppress
from http.client import HTTPConnection

import pytest

from dist_textgraph.config.file import read_config
from dist_textgraph.storage.path import StoragePath
from tests.support.corpora import generate_labeled_tickets, write_parquet
from tests.support.kubernetes import OVERLAY_NAMES, Overlay
from tests.support.s3 import start_s3_server

pytestmark = pytest.mark.cluster


def copy_file(source, target):
    StoragePath.from_url(target).write_bytes(StoragePath.from_url(source).read_bytes())


def scrape_until_finished(address):
    while True:
        with suppress(OSError), closing(HTTPConnection(address, timeout=10)) as connection:
            connection.request("GET", "/metrics")
            if b'dist_textgraph_state{state="finished"} 1' in connection.getresponse().read():
                return
        time.sleep(1)


@pytest.mark.parametrize("name", OVERLAY_NAMES)
def test_overlay_trains_and_is_scraped(hosts, tmp_path, name, request):
    overlay = Overlay(name)
    command = overlay.prepare_entrypoint(tmp_path)
    config, run = (command[command.index(flag) + 1] for flag in ("--config", "--out"))
    overrides = read_config(config)
    test_overrides = {"execution.device": "cpu", "execution.threads": 1, "train.epochs": 3}
    if "encoder.name" in overrides:
        encoder = request.getfixturevalue("deberta")
        test_overrides |= {"encoder.name": encoder, "encoder.warmup_epochs": 1, "refresh.actors": 1}
    data = write_parquet(tmp_path / "data.parquet", generate_labeled_tickets(90))
    metrics_address = f"{hosts.addresses[0]}:{overlay.get_scraped_port()}"

    with start_s3_server(hosts) as s3:
        hosts.assert_runs_cleanly(
            copy_file, str(data), overrides["data.path"].replace("*", "0"), env=s3.environment
        )
        scraper = hosts.start_function(
            scrape_until_finished, metrics_address, host=2, command_prefix=("timeout", 400)
        )
        job = hosts.submit_job(
            *("env", *(f"{key}={value}" for key, value in s3.environment.items())),
            *(*command, *(f"--set={key}={value}" for key, value in test_overrides.items())),
            timeout=400,
        )
        assert job.returncode == 0, job.stdout
        output = scraper.communicate(timeout=10)
        assert scraper.returncode == 0, output
        hosts.assert_runs_cleanly(
            copy_file, f"{run}/metrics.json", str(tmp_path / "metrics.json"), env=s3.environment
        )

    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert metrics["model"] == overrides["model.name"]
    assert metrics["engine"] == overrides.get("train.engine", "exact")
