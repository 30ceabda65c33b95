"""Timing and reporting, for benchmarks."""

import statistics
import time


def timed(action, repeat=1):
    """The seconds that each call of `action(round)` took."""
    samples = []
    for round_ in range(repeat):
        started = time.perf_counter()
        action(round_)
        samples.append(time.perf_counter() - started)
    return samples


def summary(samples):
    median = f"{statistics.median(samples) * 1000:9.2f} ms"
    if len(samples) < 100:
        return median
    return f"{median}  p99 {statistics.quantiles(samples, n=100)[98] * 1000:.2f} ms"


def report(name, samples, note=""):
    print(f"{name:<56}{summary(samples)}  {note}".rstrip(), flush=True)
