"""Work on many independent parts, here or on a Dask cluster.

A part travels inside its task, so the scheduler can give it to another worker if the first one dies.
"""

import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from itertools import cycle, pairwise
from typing import Any, Generic, TypeVar

import numpy as np

import pgmdsl
from pgmdsl import progress
from pgmdsl.diagnostics import PgmError, counted, error, squeezed
from pgmdsl.infer.errors import ImpossibleEvidence, NotConverged, PlanTooLarge

_Part = TypeVar("_Part")
_State = TypeVar("_State")
_Result = TypeVar("_Result")

CONNECT_SECONDS = 10.0
WORKERLESS_SECONDS = 30.0  # how long a cluster may be without any worker
_LOOK_SECONDS = 1.0
_TASKS_FOR_A_THREAD = 2
_VERDICTS = (PgmError, ImpossibleEvidence, NotConverged, PlanTooLarge, MemoryError)


def even_slices(count: int, parts: int) -> list[slice]:
    bounds = np.linspace(0, count, min(count, parts) + 1).astype(int).tolist()
    return [slice(start, end) for start, end in pairwise(bounds)]


def shares(count: int, cluster: "Cluster | None") -> list[slice]:
    return even_slices(count, cluster.tasks if cluster else 1)


class Cluster:
    def __init__(self, client: Any) -> None:
        self._client = client

    @property
    def tasks(self) -> int:
        """How many parts keep it busy."""
        return _TASKS_FOR_A_THREAD * sum(self._threads().values())

    def _threads(self) -> dict[str, int]:
        """By worker, once there is one."""
        deadline = time.monotonic() + WORKERLESS_SECONDS
        with self._reporting():
            while not (threads := self._client.nthreads()):
                if time.monotonic() > deadline:
                    message = f"the cluster has had no workers for {WORKERLESS_SECONDS:g} seconds"
                    raise error(None, message, "start one with `dask worker ADDRESS`")
                progress.report("waiting for a worker")
                time.sleep(_LOOK_SECONDS / 10)
        return threads

    def hold(self, groups: Sequence["_Group[Any, Any]"]) -> list[Any]:
        import cloudpickle

        workers = cycle(self._threads())
        with self._reporting(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")  # what is scattered dies with its worker
            parcels = ((cloudpickle.dumps(group), pgmdsl.__version__) for group in groups)
            placing = {"pure": False, "allow_other_workers": True}
            return [self._client.submit(_Parcel, *each, workers=[next(workers)], **placing) for each in parcels]

    def run(self, held: Sequence[Any], step: Callable[..., _Result], arguments: tuple[Any, ...]) -> list[_Result]:
        import cloudpickle

        call = cloudpickle.dumps((step, arguments))  # or Dask would search the arguments for tasks
        with self._reporting():
            futures = [self._client.submit(_Parcel.run, parcel, call, pure=False) for parcel in held]
            while waiting := [future for future in futures if not future.done()]:
                try:
                    waiting[0].exception(timeout=_LOOK_SECONDS)
                except TimeoutError:
                    progress.report(f"waiting for {counted(len(waiting), 'task')} on the cluster")
                    self._threads()
            outcomes = [cloudpickle.loads(each) for each in self._client.gather(futures)]
        for outcome in outcomes:
            if isinstance(outcome, _VERDICTS):
                raise outcome
        return [result for outcome in outcomes for result in outcome]

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        from distributed import KilledWorker

        try:
            yield
        except PgmError:
            raise
        except KilledWorker:
            hint = "the usual cause is too little memory: give the workers more, or pass a smaller `--memory`"
            raise error(None, "one part of the work killed every worker that tried it", hint) from None
        except Exception as cause:
            hint = "check that the scheduler is still running, and that all machines have the same pgmdsl and Dask"
            reason = squeezed(str(cause))[:300]
            raise error(None, f"the cluster failed: {type(cause).__name__}: {reason}", hint) from cause


@contextmanager
def connected(scheduler: Any) -> Iterator[Cluster | None]:
    """`scheduler` is an address, a Dask client or cluster, or None for this process alone."""
    if scheduler is None or isinstance(scheduler, Cluster):
        yield scheduler
        return
    try:
        from distributed import Client
    except ImportError:
        raise error(None, "a cluster needs Dask", 'in the clone, run `pip install ".[cluster]"`') from None
    with ExitStack() as exits:
        if not isinstance(scheduler, Client):
            address, hint = getattr(scheduler, "scheduler_address", scheduler), "give an address like tcp://HOST:8786"
            if not (isinstance(address, str) and address.strip()):
                raise error(None, f"{scheduler!r} is not a scheduler", f"{hint}, or a `distributed.Client`")
            progress.report(f"connecting to {address}")
            try:
                scheduler = exits.enter_context(Client(address, timeout=CONNECT_SECONDS, set_as_default=False))
            except (OSError, ValueError, TypeError) as cause:
                raise error(None, f"cannot reach a Dask scheduler at {address}: {cause}", hint) from None
        yield Cluster(scheduler)


class _Group(Generic[_Part, _State]):
    def __init__(self, parts: Sequence[_Part], prepare: Callable[[_Part], _State]) -> None:
        self._parts, self._prepare = parts, prepare

    @cached_property
    def _states(self) -> list[_State]:
        return list(map(self._prepare, self._parts))

    def run(self, step: Callable[..., _Result], arguments: tuple[Any, ...]) -> list[_Result]:
        return [step(state, *arguments) for state in self._states]


class _Parcel:
    """A group on a worker. If it is moved, it goes as it came, and is prepared again."""

    def __init__(self, pickled: bytes, sender_version: str) -> None:
        if sender_version != pgmdsl.__version__:
            raise RuntimeError(f"a worker has pgmdsl {pgmdsl.__version__}, not {sender_version}")
        self._arguments = pickled, sender_version

    def __reduce__(self) -> tuple[Any, ...]:
        return _Parcel, self._arguments

    def __sizeof__(self) -> int:
        return len(self._arguments[0])

    @cached_property
    def _group(self) -> _Group[Any, Any]:
        import cloudpickle

        return cloudpickle.loads(self._arguments[0])

    def run(self, call: bytes) -> bytes:
        """A fault in the user's model or data is a result, which the worker has no need to log."""
        import cloudpickle

        try:
            return cloudpickle.dumps(self._group.run(*cloudpickle.loads(call)))
        except _VERDICTS as verdict:
            return cloudpickle.dumps(verdict)


class Spread(Generic[_Part, _State]):
    """`prepare` runs once for each part, where that part lives, and its state stays there.

    A step's arguments are copied apart from the parts, so they must share nothing that is known by its identity.
    """

    def __init__(self, parts: Sequence[_Part], prepare: Callable[[_Part], _State], cluster: Cluster | None) -> None:
        self._here, self._cluster = _Group(parts, prepare), cluster
        if cluster:
            self._held = cluster.hold([_Group(parts[own], prepare) for own in shares(len(parts), cluster)])

    def map(self, step: Callable[..., _Result], *arguments: Any) -> list[_Result]:
        """`step(state, *arguments)` for each part, in order. Of several errors, the first part's is raised."""
        if self._cluster:
            return self._cluster.run(self._held, step, arguments)
        return self._here.run(step, arguments)


def mapped(function: Callable[[_Part], _Result], parts: Sequence[_Part], cluster: Cluster | None) -> list[_Result]:
    return Spread(parts, lambda part: part, cluster).map(function)
