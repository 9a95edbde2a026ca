"""Ordered parallel `map` functions with a progress bar."""

import itertools
import multiprocessing
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from typing import Protocol

import cv2
from rich.console import Console
from rich.progress import track

CPU_COUNT = os.cpu_count() or 1
PENDING_TASKS_PER_WORKER = 8


class _Future[Result](Protocol):
    def result(self) -> Result: ...


def track_progress[Item](items: Iterable[Item], title: str, total: int) -> Iterable[Item]:
    """Yield `items`, with a progress bar on standard error if that is a terminal."""
    console = Console(stderr=True)
    return track(items, title, total, console=console, transient=True, disable=not console.is_terminal)


def collect_in_order[Result](futures: Iterator[_Future[Result]], max_pending: int) -> Iterator[Result]:
    """Yield the results of lazily submitted `futures`, of which at most `max_pending` exist at a time."""
    pending = deque(itertools.islice(futures, max_pending))
    while pending:
        yield pending.popleft().result()
        pending.extend(itertools.islice(futures, 1))


def map_in_threads[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], title: str, worker_count: int
) -> Iterator[Result]:
    """Yield `function(item)` in order from `worker_count` threads, for functions that release the GIL."""
    cv2.setNumThreads(1)
    executor = ThreadPoolExecutor(worker_count)
    try:
        futures = (executor.submit(function, item) for item in items)
        results = collect_in_order(futures, PENDING_TASKS_PER_WORKER * worker_count)
        yield from track_progress(results, title, len(items))
    finally:
        # After an error or Ctrl-C, a thread may be waiting for a resource that the caller has yet to close.
        executor.shutdown(wait=False, cancel_futures=True)


def map_in_processes[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], title: str, worker_count: int
) -> Iterator[Result]:
    """Yield `function(item)` in order from `worker_count` processes."""
    if worker_count == 1 or len(items) < 2:
        yield from track_progress(map(function, items), title, len(items))
        return
    # Forked processes can deadlock in the thread pools of OpenCV and torch.
    context = multiprocessing.get_context("spawn")
    executor = ProcessPoolExecutor(worker_count, context, cv2.setNumThreads, (1,))
    try:
        chunk_size = min(1 + len(items) // (PENDING_TASKS_PER_WORKER * worker_count), 32)
        yield from track_progress(executor.map(function, items, chunksize=chunk_size), title, len(items))
    finally:
        executor.shutdown(cancel_futures=True)
