"""The `train` command: read, build, fit and report."""

import logging
import time
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import Any

from dist_textgraph.artifacts.lease import Lease
from dist_textgraph.artifacts.run_directory import (
    WORK_DIRECTORY_PREFIX,
    RunDirectory,
    list_identity_differences,
)
from dist_textgraph.config.settings import Overrides, Settings
from dist_textgraph.distributed.executor import LocalExecutor
from dist_textgraph.errors import InputError
from dist_textgraph.evaluation.run_metrics import RunMetrics
from dist_textgraph.graph.stored_graph import StoredGraph
from dist_textgraph.monitoring.events import RunFinishedEvent, publish_event
from dist_textgraph.pipeline.executors import needs_ray, start_executor
from dist_textgraph.pipeline.fit import fit_model
from dist_textgraph.pipeline.graph_reuse import resolve_settings_and_graph
from dist_textgraph.pipeline.graph_source import GraphSource, read_graph_source
from dist_textgraph.pipeline.planning import check_host_memory, resolve_engine, select_local_device
from dist_textgraph.pipeline.report import write_report
from dist_textgraph.storage.path import StoragePath

log = logging.getLogger(__name__)


def train_model(overrides: Overrides, output_url: str, overwrite: bool = False) -> RunMetrics:
    """Train a model into the run directory `output_url`, or resume the run that is there."""
    settings, stored_graph = resolve_settings_and_graph(overrides)
    directory, timeout_seconds = StoragePath.from_url(output_url), settings.execution.wait_seconds
    directory.validate_directory()
    if any(map(directory.is_same_file, map(StoragePath.from_url, settings.input_paths))):
        raise InputError(f"{directory} is an input. Choose another --out")
    if stored_graph:
        graph_directory = stored_graph.directory.with_timeout(timeout_seconds)
        stored_graph = replace(stored_graph, directory=graph_directory)
    with Lease(directory).acquire() as lease:
        run = RunDirectory(directory.with_timeout(timeout_seconds))
        run.recover()
        metrics = _run_stages(settings, stored_graph, run, lease, overwrite)
    publish_event(RunFinishedEvent(metrics))
    return metrics


def _run_stages(
    settings: Settings,
    stored_graph: StoredGraph | None,
    run: RunDirectory,
    lease: Lease,
    overwrite: bool,
) -> RunMetrics:
    """An existing run is left untouched until the run that replaces it has finished."""
    clock, stored_identity = _StageClock(), run.read_identity()
    run.graph.validate_directory()
    with ExitStack() as stack:
        scratch = stack.enter_context(run.path.create_temporary_directory(WORK_DIRECTORY_PREFIX))
        executor = stack.enter_context(start_executor(settings, run.path))
        source = read_graph_source(settings, stored_graph, scratch, run.graph, executor)
        clock.end_stage("read")

        plan = _plan_run(settings, source, run, stored_identity, overwrite)
        if plan.is_resumed and plan.output.is_finished():
            log.info("This run is already finished; pass --overwrite to train it again")
            return run.metrics.read_json()
        encoder_files, output = _fetch_encoder_files(plan), plan.output
        is_pending = output.path != run.path
        if is_pending and not plan.is_resumed and output.record.exists():
            run.discard_pending_run()
        pending_manifest_path = output.graph_manifest if is_pending else None
        graph = plan.source.load_or_build_graph(plan.settings, pending_manifest_path)
        clock.end_stage("build")

        executor = select_local_device(plan.settings, graph, executor)
        settings = resolve_engine(plan.settings, graph, executor)
        check_host_memory(settings, graph, executor)
        if isinstance(executor, LocalExecutor) and needs_ray(settings):
            executor = stack.enter_context(start_executor(settings, run.path))
        lease.raise_if_lost()
        output.start_run(settings.get_identity(plan.source.fingerprint), settings.to_yaml())
        _store_encoder_files(encoder_files, output)
        result = fit_model(settings, graph, output, lease, scratch, executor)
        clock.end_stage("train")

        metrics = write_report(result, output, graph, source.corpus)
        clock.end_stage("report")
        metrics["seconds"] = clock.get_seconds()
        lease.raise_if_lost()
        output.mark_finished(metrics)
        if is_pending:
            run.promote_pending_run()
        else:
            run.discard_pending_run()
        return metrics


@dataclass(frozen=True)
class _RunPlan:
    settings: Settings
    source: GraphSource
    output: RunDirectory
    """The run directory, or its pending run if an existing run is being replaced."""

    is_resumed: bool


def _plan_run(
    settings: Settings,
    source: GraphSource,
    run: RunDirectory,
    stored_identity: dict[str, Any] | None,
    overwrite: bool,
) -> _RunPlan:
    """Decide between resuming, starting in an empty directory and replacing the stored run.

    An unfinished run is resumed despite `overwrite`, because a retry repeats the command.
    """
    if stored_identity is None:
        if not overwrite and source.would_replace_graph():
            raise InputError(
                f"{run.graph} holds another graph. Choose another --out, or pass --overwrite"
            )
        return _RunPlan(settings, source, run, is_resumed=False)
    plan, differences = _plan_resumption(settings, source, run, stored_identity)
    if not differences and not (overwrite and run.is_finished()):
        return plan
    if run.pending.record.exists() and (pending_identity := run.pending.read_identity()):
        plan, pending_differences = _plan_resumption(
            settings, source, run.pending, pending_identity
        )
        if not pending_differences:
            return plan
    if not overwrite:
        raise InputError(
            f"{run.path} holds a run that differs in {', '.join(differences)}. "
            "Choose another --out, or pass --overwrite"
        )
    return _RunPlan(settings, source, run.pending, is_resumed=False)


def _plan_resumption(
    settings: Settings, source: GraphSource, run: RunDirectory, stored_identity: dict[str, Any]
) -> tuple[_RunPlan, list[str]]:
    """Return the plan that resumes `run` on its engine, and the settings that prevent it."""
    if (legacy_source := source.to_legacy()).fingerprint in stored_identity.values():
        source = legacy_source  # a run on a format 1 graph keeps its tokens and its split
    settings = settings.with_engine(settings.train.engine or stored_identity.get("train.engine"))
    identity = settings.get_identity(source.fingerprint)
    plan = _RunPlan(settings, source, run, is_resumed=True)
    return plan, list_identity_differences(stored_identity, identity)


def _fetch_encoder_files(plan: _RunPlan) -> dict[str, bytes]:
    """Load and test the pretrained encoder, unless there is none or a resumed run has it."""
    if not plan.settings.encoder.name:
        return {}
    # transformers takes seconds to import.
    from dist_textgraph.models.encoder.version import EncoderVersion, fetch_encoder_files

    if plan.is_resumed and EncoderVersion(plan.output.checkpoints, 0).is_intact():
        return {}
    return fetch_encoder_files(plan.settings.encoder)


def _store_encoder_files(files: dict[str, bytes], run: RunDirectory) -> None:
    if files:
        from dist_textgraph.models.encoder.version import EncoderVersion

        EncoderVersion(run.checkpoints, 0).save_files(files)


@dataclass
class _StageClock:
    """Measures consecutive stages."""

    stage_start_time: float = field(default_factory=time.perf_counter)
    seconds_by_stage: dict[str, float] = field(default_factory=dict)

    def end_stage(self, name: str) -> None:
        now = time.perf_counter()
        self.seconds_by_stage[name], self.stage_start_time = now - self.stage_start_time, now

    def get_seconds(self) -> dict[str, float]:
        return self.seconds_by_stage | {"total": sum(self.seconds_by_stage.values())}
