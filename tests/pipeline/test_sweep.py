"""The validation that a sweep performs before it starts Ray."""

from pathlib import Path

import pytest

from dist_textgraph.config.file import read_config
from dist_textgraph.pipeline.settings_resolution import resolve_settings
from dist_textgraph.pipeline.sweep import SweepConfig

CONFIG_FILES = sorted((Path(__file__).parents[2] / "configs" / "sweeps").glob("*.yaml"))


@pytest.mark.parametrize("config", CONFIG_FILES, ids=lambda path: path.stem)
def test_bundled_sweep_expands_to_distinct_valid_settings(config):
    overrides = read_config(str(config))
    sweep_config = SweepConfig.from_overrides(
        {key: overrides.pop(f"sweep.{key}") for key in ("seeds", "grid")}, None, {}
    )
    assert (
        len({resolve_settings(overrides | point) for point in sweep_config.expand_grid()})
        == len(sweep_config.expand_grid())
        > 10
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--grid model.dropot=0.1,0.2", "Did you mean model.dropout?"),
        ("--grid model.dropout=0.1,2", "model.dropout=2"),
        ("--grid model.dropout=0.1,0.1", "different values"),
        ("--grid train.seed=1,2", "use --seeds"),
        ("--grid model.dropout", "expected SECTION.KEY=VALUE"),
        ("--seeds 0", "sweep.seeds"),
        ("--seeds 20000", "at most 10,000 trials"),
    ],
)
def test_invalid_sweep_fails_before_any_output(cli, tmp_path, tickets, arguments, message):
    exit_status, _, stderr = cli(
        "sweep", "--data", tickets, "--out", tmp_path / "out", *arguments.split()
    )
    assert (exit_status, message in stderr, (tmp_path / "out").exists()) == (2, True, False), stderr
