"""A context manager that pauses Python's garbage collector."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def resting() -> Iterator[None]:
    """Pause the cyclic garbage collector for the length of a `with` block.

    This saves time in work that makes many small objects and keeps them, because the collector's
    passes would free nothing.
    """
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()
