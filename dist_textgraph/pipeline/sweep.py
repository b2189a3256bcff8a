"""The `sweep` command: train over seeds and a settings grid. Each trial is an ordinary run."""

import hashlib
import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from statistics import mean, stdev
from typing import Any, TypedDict

from pydantic import Field, ValidationError

from dist_textgraph.artifacts.lease import Lease
from dist_textgraph.config.section import SettingsSection
from dist_textgraph.config.settings import Overrides, Settings, flatten_sections
from dist_textgraph.distributed.executor import Executor
from dist_textgraph.errors import InputError
from dist_textgraph.evaluation.run_metrics import RunMetrics
from dist_textgraph.models.registry import MODELS
from dist_textgraph.monitoring.progress import Progress
from dist_textgraph.pipeline.build import run_build_stages
from dist_textgraph.pipeline.executors import start_ray_executor
from dist_textgraph.pipeline.settings_resolution import resolve_settings
from dist_textgraph.pipeline.train import train_model
from dist_textgraph.storage.path import StoragePath

MAX_TRIAL_COUNT = 10_000
UNSWEEPABLE_KEY_PREFIXES = ("execution.", "refresh.", "train.seed", "graph.path")
SINGLE_WORKER_OVERRIDES = {"execution.workers": 1, "refresh.actors": 0}
OPTIONAL_DIGEST_KEYS = ("val_path", "test_path", "exact_labels")
"""The `data` settings that a graph's digest includes only if set, as release 0.1.0 lacks them."""


class SweepConfig(SettingsSection):
    """The `sweep` section of a config file."""

    seeds: int = Field(default=3, ge=1)
    grid: dict[str, list[Any]] = Field(default_factory=dict)

    @classmethod
    def from_overrides(
        cls, config_section: Overrides, seeds_flag: str | None, grid_flags: Overrides
    ) -> "SweepConfig":
        """Merge a config file's section with the flags, which take precedence."""
        seeds_override = {"seeds": seeds_flag} if seeds_flag else {}
        try:
            config = cls.model_validate({**config_section, **seeds_override})
        except ValidationError as error:
            details = error.errors()[0]
            key = ".".join(map(str, details["loc"]))
            raise InputError(f"sweep.{key}: {details['msg']}") from error
        return cls(seeds=config.seeds, grid={**config.grid, **grid_flags})

    def expand_grid(self) -> list[dict[str, Any]]:
        """Return the overrides of each grid point."""
        self._validate_grid()
        axes = (
            [None if value == "null" else value for value in axis] for axis in self.grid.values()
        )
        return [dict(zip(self.grid, values, strict=True)) for values in product(*axes)]

    def _validate_grid(self) -> None:
        for key, values in self.grid.items():
            if key.startswith(UNSWEEPABLE_KEY_PREFIXES):
                error_hint = ": use --seeds" if key == "train.seed" else ""
                raise InputError(f"{key} cannot be swept{error_hint}")
            if not values or len(set(map(str, values))) < len(values):
                raise InputError(f"the grid needs different values for {key}, got {values}")
        trial_count = self.seeds * math.prod(map(len, self.grid.values()))
        if trial_count > MAX_TRIAL_COUNT:
            raise InputError(
                f"a sweep may have at most {MAX_TRIAL_COUNT:,} trials, got {trial_count:,}"
            )


class ScoreStatistics(TypedDict):
    mean: float
    deviation: float | None
    """The sample standard deviation over the seeds. None for one seed."""


class PointSummary(TypedDict):
    settings: Overrides
    runs: str
    """The directory that contains a run for each seed."""

    val: dict[str, ScoreStatistics] | None
    test: dict[str, ScoreStatistics] | None


class SweepSummary(TypedDict):
    """The content of sweep.json."""

    seeds: list[int]
    best: PointSummary | None
    """The point with the highest mean validation accuracy."""

    points: list[PointSummary]


def run_sweep(
    overrides: Overrides, config: SweepConfig, output_url: str, overwrite: bool = False
) -> SweepSummary:
    """Run every trial and write sweep.json. Repeating the call resumes an interrupted sweep."""
    directory = StoragePath.from_url(output_url)
    points = [_GridPoint.resolve(overrides, values, directory) for values in config.expand_grid()]
    directory.validate_directory()
    first_seed = points[0].settings.train.seed
    seeds = list(range(first_seed, first_seed + config.seeds))
    trials = [point.create_trial(seed, overwrite) for point in points for seed in seeds]

    cluster_settings = resolve_settings({**overrides, **points[0].values, "refresh.actors": 0})
    with Lease(directory).acquire(), start_ray_executor(cluster_settings, directory) as executor:
        from dist_textgraph.cluster.tune import run_trials

        _build_graphs(points, executor)
        with Progress("Trials", len(trials)) as progress:
            trial_metrics = run_trials(executor, _run_trial, trials, progress.advance)
        summary = _summarize_sweep(points, seeds, trial_metrics)
        (directory / "sweep.json").write_json(summary)
    return summary


@dataclass(frozen=True)
class _Trial:
    overrides: Overrides
    output_url: str
    overwrite: bool


@dataclass(frozen=True)
class _GridPoint:
    """One combination of the grid's values. Digests name its directories, so must not change."""

    values: Overrides
    overrides: Overrides
    settings: Settings
    sweep_directory: StoragePath

    @classmethod
    def resolve(
        cls, common_overrides: Overrides, values: Overrides, sweep_directory: StoragePath
    ) -> "_GridPoint":
        overrides = {**common_overrides, **values, **SINGLE_WORKER_OVERRIDES}
        settings = resolve_settings(overrides)
        if MODELS[settings.model.name].get_engine(settings) == "sampled":
            raise InputError("a sweep gives each trial one worker, and so needs --engine exact")
        return cls(values, overrides, settings, sweep_directory)

    @property
    def runs_directory(self) -> StoragePath:
        digest = _compute_digest({key: str(value) for key, value in self.values.items()})
        return self.sweep_directory / f"point-{digest}"

    @property
    def graph_directory(self) -> StoragePath:
        """Points whose graphs would be identical share this directory."""
        sections = self.settings.model_dump(mode="json")
        data = {key: value for key, value in sections["data"].items() if not key.endswith("_share")}
        data = {key: data[key] for key in data if data[key] or key not in OPTIONAL_DIGEST_KEYS}
        build_sections = [sections[name] for name in ("text", "graph", "syntax")]
        has_encoder = bool(self.settings.encoder.name)
        model_defaults = MODELS[self.settings.model.name].defaults
        digest = _compute_digest([data, build_sections, has_encoder, model_defaults])
        return self.sweep_directory / "graphs" / digest

    def create_trial(self, seed: int, overwrite: bool) -> _Trial:
        resolved_values = flatten_sections(self.settings.model_dump())  # paths are absolute here
        overrides = {key: resolved_values[key] for key in self.overrides} | {
            "graph.path": self.graph_directory.url,
            "data.path": None,
            "data.val_path": None,
            "data.test_path": None,
            "data.reviews_path": None,
            "train.engine": "exact",
            "train.seed": seed,
        }
        return _Trial(overrides, (self.runs_directory / f"seed-{seed}").url, overwrite)


def _compute_digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:8]


def _build_graphs(points: Sequence[_GridPoint], executor: Executor) -> None:
    built_urls = set()
    for point in points:
        if point.graph_directory.url not in built_urls:
            run_build_stages(point.settings, point.graph_directory, executor)
            built_urls.add(point.graph_directory.url)


def _run_trial(trial: _Trial, thread_count: int) -> RunMetrics:
    overrides = {**trial.overrides, "execution.threads": thread_count}
    return train_model(overrides, trial.output_url, trial.overwrite)


def _summarize_sweep(
    points: Sequence[_GridPoint], seeds: list[int], trial_metrics: Sequence[RunMetrics]
) -> SweepSummary:
    """Aggregate `trial_metrics`, which is ordered by point and then by seed."""
    summaries = []
    for index, point in enumerate(points):
        runs = trial_metrics[index * len(seeds) : (index + 1) * len(seeds)]
        val, test = (_summarize_split(runs, split) for split in ("val", "test"))
        runs_url = str(point.runs_directory)
        summaries.append(PointSummary(settings=point.values, runs=runs_url, val=val, test=test))
    candidates = [(val["accuracy"]["mean"], point) for point in summaries if (val := point["val"])]
    _, best_point = max(candidates, key=lambda candidate: candidate[0], default=(0, None))
    return SweepSummary(seeds=seeds, best=best_point, points=summaries)


def _summarize_split(
    runs: Sequence[Mapping[str, Any]], split: str
) -> dict[str, ScoreStatistics] | None:
    if not runs[0][split]:
        return None
    scores = {name: [run[split][name] for run in runs] for name in ("accuracy", "macro_f1")}
    return {
        name: ScoreStatistics(mean=mean(values), deviation=stdev(values) if runs[1:] else None)
        for name, values in scores.items()
    }
