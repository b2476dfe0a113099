"""Times of repeated calls, in milliseconds."""

import statistics
import time


def timed(action):
    started = time.perf_counter()
    action()
    return (time.perf_counter() - started) * 1000


def spread(samples):
    ordered = sorted(samples)
    return f"p50 {statistics.median(ordered):.2f} ms, p99 {ordered[int(len(ordered) * 0.99)]:.2f} ms"


def repeated(action, times):
    """The first call connects and compiles its statements, and is not counted."""
    action()
    return spread(timed(action) for _ in range(times))
