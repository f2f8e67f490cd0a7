"""Runs work that waits for child processes on a pool of threads."""

from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import TypeVar

from tilebuild.builder.children.processes import Children

T = TypeVar("T")
Task = TypeVar("Task")


def run_tasks(
    children: Children, tasks: Iterable[Task], work: Callable[[Task], T], threads: int
) -> Generator[tuple[Task, T], None, None]:
    """Results as they come. However the loop over them ends, no child process is left."""
    done: SimpleQueue[Future[T]] = SimpleQueue()
    with ThreadPoolExecutor(threads) as pool:
        try:
            futures = {pool.submit(work, task): task for task in tasks}
            for future in futures:
                future.add_done_callback(done.put)
            while futures:
                future = _next(done, children)
                yield futures.pop(future), future.result()
        except BaseException:
            children.cancel()
            pool.shutdown(cancel_futures=True)
            raise


def _next(queue: SimpleQueue[T], children: Children) -> T:
    """Wakes now and then: a signal that lands on another thread is handled only by this one."""
    while True:
        children.check()
        with suppress(Empty):
            return queue.get(timeout=0.2)
