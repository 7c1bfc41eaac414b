"""Seeds, threads and progress: what makes a run repeatable and visible."""

import ctypes
import os
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import copy_context
from functools import lru_cache
from itertools import chain, repeat
from threading import RLock

import numpy as np
from joblib import cpu_count
from threadpoolctl import ThreadpoolController
from tqdm import tqdm

from cflstat._base.errors import true_or_false

QUIET_SECONDS = 3
_MOST_THREADS = 8


class _Bar(tqdm):
    """A bar that leaves no thread or process lock behind."""

    monitor_interval = 0


_Bar.set_lock(RLock())


def stream(seed: int, task: str) -> np.random.Generator:
    """The task's own random numbers, which no other task or call order can disturb."""
    return np.random.default_rng([seed, zlib.crc32(task.encode())])


def child_seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**31 - 1))


@lru_cache(maxsize=1)
def _thread_pools(modules_loaded: int) -> ThreadpoolController:
    """Finding the pools takes milliseconds, and only an import can add one."""
    return ThreadpoolController()


class _SharedLimit:
    """One thread for the pools that the whole process shares, while any caller needs that.

    If each caller restored what it found, the last to leave could restore another's change.
    """

    def __init__(self) -> None:
        self._lock, self._users, self._changes = RLock(), 0, ExitStack()

    @contextmanager
    def held(self, pools: ThreadpoolController) -> Iterator[None]:
        try:
            with self._lock:
                self._users += 1
                self._changes.callback(pools.limit(limits=1).restore_original_limits)
                _give_up_control(pools)
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._changes.close()
                    _give_up_control(pools)


def _give_up_control(pools: ThreadpoolController) -> None:
    """threadpoolctl 3.8 ignores other threads until the one that set a limit leaves a block."""
    with pools.limit(limits=None):
        pass


_SHARED_LIMIT = _SharedLimit()


@contextmanager
def one_thread() -> Iterator[None]:
    """Sums depend on the thread count in their last digits, and small ones run faster on one."""
    pools = _thread_pools(len(sys.modules))
    # OpenMP and MKL keep a count for each thread, and other kinds of BLAS one for the process.
    per_thread = pools.select(internal_api=["openmp", "mkl"])
    with per_thread.limit(limits=1), _SHARED_LIMIT.held(pools.select(user_api="blas")):
        yield


def chunks(rows: int, size: int) -> list[slice]:
    return [slice(start, start + size) for start in range(0, max(rows, 1), size)]


def in_threads[In, Out](job: Callable[[In], Out], parts: Iterable[In]) -> Iterator[Out]:
    """`job` of each part, in order. The parts are fixed, so no result depends on the cores."""
    parts = list(parts)
    threads = min(len(parts), _MOST_THREADS, cpu_count()) if len(parts) > 1 else 1
    if threads == 1:
        yield from map(job, parts)
        return
    context = copy_context()  # for the language of messages
    with ThreadPoolExecutor(threads) as pool:  # on Ctrl-C, map cancels the parts not yet begun
        yield from pool.map(lambda part: context.copy().run(job, part), parts)


def host_exports(symbol: str) -> bool:
    """Whether the process, as R does, offers a linear-algebra routine to every library it loads."""
    return hasattr(os, "RTLD_DEEPBIND") and hasattr(ctypes.CDLL(None), symbol)


@contextmanager
def own_symbols() -> Iterator[None]:
    """Libraries imported here keep their own BLAS. torch crashes if it is handed R's OpenBLAS."""
    if not host_exports("sgemm_"):
        yield
        return
    flags = sys.getdlopenflags()
    sys.setdlopenflags(flags | os.RTLD_DEEPBIND)
    try:
        yield
    finally:
        sys.setdlopenflags(flags)


@contextmanager
def progress_bar(steps: int, progress: bool | None) -> Iterator[Callable[[str], None]]:
    """Yield a function to call as each step begins. By default only long runs show a bar."""
    progress = None if progress is None else true_or_false("progress", progress)
    finished = chain([0], repeat(1))
    with _Bar(
        total=steps,
        desc="cflstat",
        disable=progress is False,
        delay=0 if progress else QUIET_SECONDS,
        mininterval=0,
        miniters=0,
        leave=False,
        bar_format="{desc} |{bar:20}| {n}/{total} {elapsed}{postfix}",
    ) as bar:

        def begin(step: str) -> None:
            bar.set_postfix_str(step, refresh=False)
            bar.update(next(finished))

        yield begin
