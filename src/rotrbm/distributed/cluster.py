"""The steps of `rotrbm._spreading` on a Dask cluster, in parts that outlive the run."""

import hashlib
import operator
import pickle
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from importlib import import_module
from itertools import islice
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from .. import __version__
from .._errors import InputError, MissingExtraError, require
from .._messages import AND_OTHERS, counted
from .._parallel import Item, Result
from .._runs import fingerprint
from .._spreading import using
from ._parts import Parts
from ._worker import Step

_CONNECT_SECONDS = 15
_TASKS_PER_THREAD = 3
# Each task costs some milliseconds and a file, so in a step of more tasks than this, each takes a few items.
_MANY_TASKS = 2000
_MOST_ITEMS = 16


@contextmanager
def on_cluster(
    address: str, folder: Path, sources: Sequence[Path], say: Callable[[str], None]
) -> Iterator[None]:
    """Run the block's steps on the workers, which must see ``sources``.

    Their results stay in ``folder`` until the block has ended well.
    """
    distributed = require("distributed", "dask", "--scheduler")
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address}. Start one with `dask scheduler`."
        ) from error
    parts = Parts(folder)
    with client, using(_Cluster(client, parts, sources, say)):
        try:
            yield
        except (distributed.client.FutureCancelledError, distributed.comm.CommClosedError) as error:
            raise InputError(
                f"Lost the scheduler at {address}. Rerun: the finished parts are kept."
            ) from error
    parts.remove()


class _Cluster:
    """A part is named by a digest of all that it depends on: the files, the function's state and the items.

    So no option, model or table needs a mention here for a change of it to be noticed.
    """

    def __init__(
        self, client: Any, parts: Parts, sources: Sequence[Path], say: Callable[[str], None]
    ) -> None:
        self._client = client
        self._parts = parts
        self._sources = sources
        self._say = say
        self._files = fingerprint([])
        self._warned: set[str] = set()
        if not client.nthreads():
            say("The scheduler has no workers yet, so this will wait for one. Start them with `dask worker`.")
        # Importing takes seconds, which the workers can spend while the source is being listed.
        self._importing = [
            client.submit(import_module, "rotrbm.analysis", workers=one, allow_other_workers=True, pure=False)
            for one in client.nthreads()
        ]

    def depend_on(self, files: Iterable[Path]) -> None:
        self._files = fingerprint(map(Path.resolve, files), self._files)

    def map(
        self, label: str, function: Callable[[Item], Result], items: Sequence[Item]
    ) -> Generator[Result, None, None]:
        key = _digest((self._files, function)).encode()
        size = min(_MOST_ITEMS, 1 + len(items) // _MANY_TASKS)
        tasks = [pickle.dumps(items[start : start + size]) for start in range(0, len(items), size)]
        names = [hashlib.sha256(key + task).hexdigest()[:32] for task in tasks]
        missing = {name: task for name, task in zip(names, tasks, strict=True) if not self._parts.has(name)}
        if kept := len(names) - len(missing):
            self._say(f"{label}: resuming, with {kept:,} of {counted(len(names), 'part')} done.")

        step = Step(pickle.dumps(function), __version__, self._sources)
        with closing(self._compute(label, step, missing)) as computed:
            errors: dict[str, BaseException | None] = {}
            for name in names:
                while name in missing and name not in errors:
                    errors.update([next(computed)])
                # Only in its turn, so that of several faults the user hears of the one that comes first.
                if error := errors.get(name):
                    raise error
                results, heard = self._parts.read(name)
                self._warn(heard)
                yield from results

    def _compute(
        self, label: str, step: Step, tasks: dict[str, bytes]
    ) -> Generator[tuple[str, BaseException | None], None, None]:
        """Keep each task's part as soon as it is finished, and give its name and any error."""
        from distributed import KilledWorker, as_completed

        client = self._client
        # The scheduler unpickles each task, so ours name only the standard library. And a task, where
        # `scatter` would not be, is recomputed if the only worker that holds it dies.
        shared = client.submit(pickle.loads, pickle.dumps(step), pure=False)
        running: dict[Any, str] = {}
        waiting = iter(tasks)
        finished = as_completed(loop=client.loop)

        def top_up() -> None:
            # Results wait in the workers' memory until they are fetched, so only a few are asked for ahead.
            room = _TASKS_PER_THREAD * max(2, sum(client.nthreads().values())) - len(running)
            for name in islice(waiting, max(0, room)):
                future = client.submit(operator.call, shared, tasks[name], pure=False)
                running[future] = name
                finished.add(future)

        top_up()
        for future in finished:
            name = running.pop(future)
            error = future.exception()
            if error is None:
                self._parts.write(name, future.result())
            elif isinstance(error, KilledWorker):
                error = InputError(
                    f"Workers keep dying while {label.lower()}, perhaps for lack of memory. "
                    "Give them more, and rerun: the finished parts are kept."
                )
            elif isinstance(error, ModuleNotFoundError):
                error = InputError(f"A worker of --scheduler lacks {error.name}; install it there, as here.")
            elif isinstance(error, MissingExtraError):
                error = MissingExtraError(f"On a worker of --scheduler: {error}")
            top_up()
            yield name, error

    def _warn(self, heard: list[Warning | str]) -> None:
        for message in heard:
            # Each worker names the first image that it saw with a flaw, where one process names only one.
            flaw = str(message).rpartition(AND_OTHERS)[2]
            if flaw not in self._warned:
                self._warned.add(flaw)
                warnings.warn(message, stacklevel=1)


def _digest(value: object) -> str:
    digest = hashlib.sha256()
    pickler = pickle.Pickler(SimpleNamespace(write=digest.update))
    pickler.fast = True  # or it would tell equal objects from identical ones, which may differ between runs
    pickler.dump(value)
    return digest.hexdigest()
