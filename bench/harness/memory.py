"""Takes the host of a virtual machine out of the figures.

A host may take back the pages that its guest has freed. The next process to touch them is charged
for the host's work, which can double the CPU time of a short run, or not, by chance.
"""

import mmap
import multiprocessing
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

GIB = 1 << 30
warm_bytes = ContextVar("warm_bytes", default=GIB)


@contextmanager
def warming(size: int) -> Iterator[None]:
    """For runs that need more memory than most."""
    before = warm_bytes.set(size)
    try:
        yield
    finally:
        warm_bytes.reset(before)


def warm_memory() -> None:
    """Touches and frees as much memory as a run needs. Linux hands out those pages first."""
    # In a process of its own, since a child's peak memory starts from that of its parent.
    context = multiprocessing.get_context("spawn")
    toucher = context.Process(target=touch_pages, args=[warm_bytes.get()])
    toucher.start()
    toucher.join()


def touch_pages(size: int) -> None:
    with mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE) as memory:
        memory.madvise(mmap.MADV_HUGEPAGE)
        for offset in range(0, size, mmap.PAGESIZE):
            memory[offset] = 1
