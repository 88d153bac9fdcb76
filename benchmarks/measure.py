"""Time and peak memory of one call. peers.R does the same in R."""

import re
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any


def _megabytes(field: str) -> float:
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def once(call: Callable[[], Any]) -> tuple[Any, float, float]:
    """The result, the seconds, and how far the resident memory rose, in MB (Linux only)."""
    Path("/proc/self/clear_refs").write_text("5")
    before, start = _megabytes("VmRSS"), time.perf_counter()
    result = call()
    return result, time.perf_counter() - start, _megabytes("VmHWM") - before


def measure(call: Callable[[], Any]) -> tuple[Any, float, float]:
    """The median of up to 7 warm runs, in about 20 s; a call that takes longer is run once."""
    result, first, memory = once(call)
    times = [once(call)[1] for _ in range(min(int(20 / first), 7))]
    return result, statistics.median(times or [first]), memory
