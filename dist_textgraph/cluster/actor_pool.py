"""`ActorPool`: Ray actors that run independent tasks."""

import logging
import pickle
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from logging.handlers import QueueHandler
from queue import SimpleQueue
from typing import Any

import ray
from ray import cloudpickle
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from dist_textgraph.cluster.environment import apply_environment, get_worker_environment
from dist_textgraph.cluster.failures import WorkerDiedError, get_remote_result, kill_actors
from dist_textgraph.cluster.placement import Host
from dist_textgraph.cluster.ray_compat import ping_actor
from dist_textgraph.monitoring.events import RestartEvent, publish_event
from dist_textgraph.utils.typing import Item, Result

MIN_START_TIMEOUT_SECONDS = 120
MAX_PENDING_ITEMS_PER_ACTOR = 4  # bounds the results that are buffered behind a slow item

log = logging.getLogger(__name__)


class PoolActor:
    """Runs tasks. Values are sent as pickles, because Ray delivers arrays read-only."""

    task: Callable[[Any], Any]

    def __init__(self, environment: Mapping[str, str], thread_count: int) -> None:
        apply_environment(environment, OMP_NUM_THREADS=str(thread_count), NUMBA_NUM_THREADS="1")
        self.task_ref = None
        # An actor's output is hidden, so a task's log records are returned with its result.
        self.log_records: SimpleQueue[logging.LogRecord] = SimpleQueue()
        logging.getLogger("dist_textgraph").addHandler(QueueHandler(self.log_records))

    def run_task(self, task_refs: list[Any], pickled_item: bytes) -> bytes:
        """Ray does not resolve a reference inside a list, so each task is fetched only once."""
        (task_ref,) = task_refs
        if task_ref != self.task_ref:
            self.task, self.task_ref = pickle.loads(ray.get(task_ref)), task_ref
        result = self.task(pickle.loads(pickled_item))
        log_records = [self.log_records.get() for _ in range(self.log_records.qsize())]
        return cloudpickle.dumps((result, log_records))


@dataclass
class ActorPool:
    """One actor for each entry of `hosts`, started on first use and kept until `stop_actors`."""

    hosts: Sequence[Host]
    role: str = "pool actor"

    device: str = "cpu"
    """Any other value reserves a GPU for each actor."""

    thread_counts: Mapping[Host, int] = field(default_factory=dict)
    """The threads of each actor on a host; 1 by default."""

    max_replacement_count: int = 0
    """How often, in one `map`, each actor is replaced after dying. Its item is resubmitted."""

    start_timeout_seconds: float = 0
    """How long an actor may wait for a host, if longer than `MIN_START_TIMEOUT_SECONDS`."""

    _actors: list[Any] = field(default_factory=list, init=False)

    def map(self, task: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        """Run `task` on each item, on any idle actor, and yield the results in item order."""
        self._start_actors()
        task_ref = ray.put(cloudpickle.dumps(task))
        idle_ranks = list(range(len(self._actors)))
        running_calls: dict[Any, tuple[int, int]] = {}  # the actor's rank and the item's index
        responses: dict[int, bytes] = {}
        replacement_counts = [0] * len(self._actors)
        max_pending_count = MAX_PENDING_ITEMS_PER_ACTOR * len(self._actors)
        submitted_count = yielded_count = 0

        def submit_item(rank: int, index: int) -> None:
            running_calls[self._submit_task(rank, task_ref, items[index])] = rank, index

        try:
            while yielded_count < len(items):
                submit_limit = min(len(items), yielded_count + max_pending_count)
                while idle_ranks and submitted_count < submit_limit:
                    submit_item(idle_ranks.pop(0), submitted_count)
                    submitted_count += 1
                timeout = 0 if yielded_count in responses else None
                completed_calls, _ = ray.wait(list(running_calls), timeout=timeout)
                if not completed_calls:
                    yield _unpack_response(responses.pop(yielded_count))
                    yielded_count += 1
                    continue
                (call,) = completed_calls
                rank, index = running_calls.pop(call)
                try:
                    responses[index] = get_remote_result(call, self._get_actor_name(rank))
                    idle_ranks.append(rank)
                except WorkerDiedError as error:
                    replacement_counts[rank] += 1
                    if replacement_counts[rank] > self.max_replacement_count:
                        raise
                    self._replace_actor(rank, error)
                    submit_item(rank, index)
        finally:
            if running_calls:  # cancelled tasks must not continue to write
                self.stop_actors()

    def run_on_each_host(
        self, task: Callable[[Host], Result], timeout_seconds: float
    ) -> dict[Host, Result]:
        """Run `task(host)` in one actor on each distinct host."""
        self._start_actors()
        task_ref = ray.put(cloudpickle.dumps(task))
        ranks = {host: self.hosts.index(host) for host in self.hosts}
        calls = {host: self._submit_task(rank, task_ref, host) for host, rank in ranks.items()}
        return {
            host: _unpack_response(
                get_remote_result(call, self._get_actor_name(ranks[host]), timeout_seconds)
            )
            for host, call in calls.items()
        }

    def stop_actors(self) -> None:
        """Kill the actors, which releases their CPUs and GPUs."""
        kill_actors(*self._actors)
        self._actors = []

    def __enter__(self) -> "ActorPool":
        return self

    def __exit__(self, *_: object) -> None:
        self.stop_actors()

    def _start_actors(self) -> None:
        if self._actors:
            return
        self._actors = [self._create_actor(host) for host in self.hosts]
        for rank in range(len(self._actors)):
            self._wait_for_actor(rank)

    def _create_actor(self, host: Host) -> Any:
        has_gpu = self.device != "cpu"
        actor_class = ray.remote(
            num_cpus=1,
            num_gpus=int(has_gpu),
            # Soft affinity lets another host run the replacement of a lost host's actor.
            scheduling_strategy=NodeAffinitySchedulingStrategy(host.node_id, soft=True),
        )(PoolActor)
        return actor_class.remote(get_worker_environment(has_gpu), self.thread_counts.get(host, 1))

    def _replace_actor(self, rank: int, error: WorkerDiedError) -> None:
        log.warning("Replacing an actor, as %s", error)
        publish_event(RestartEvent(self.role))
        self._actors[rank] = self._create_actor(self.hosts[rank])
        self._wait_for_actor(rank)

    def _wait_for_actor(self, rank: int) -> None:
        """Without a timeout, an actor whose CPU another job has reserved would never start."""
        timeout_seconds = max(MIN_START_TIMEOUT_SECONDS, self.start_timeout_seconds)
        with suppress(WorkerDiedError):  # the actor's first task reports its death
            ping = ping_actor(self._actors[rank])
            get_remote_result(ping, self._get_actor_name(rank), timeout_seconds)

    def _submit_task(self, rank: int, task_ref: Any, item: object) -> Any:
        return self._actors[rank].run_task.remote([task_ref], cloudpickle.dumps(item))

    def _get_actor_name(self, rank: int) -> str:
        return f"{self.role} {rank} on {self.hosts[rank].address}"


def _unpack_response(response: bytes) -> Any:
    """Return the result in a response of `PoolActor.run_task`, and log its records."""
    result, log_records = pickle.loads(response)
    for record in log_records:
        logging.getLogger(record.name).handle(record)
    return result
