"""Timing, memory, and the report."""

import gc
import os
import statistics
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from . import figures

_COLD = 5  # seconds, beside which the cost of a first run's fresh memory is small


class Contest(NamedTuple):
    """Calls that do one job, skprob's first, and how good each one's result is."""

    calls: dict[str, Callable[[], Any]]
    accuracy: Callable[[Any], str]
    input_bytes: int


class Elsewhere(NamedTuple):
    """What a call returns when it ran, and timed itself, in another interpreter."""

    seconds: float
    result: Any


def interpreter(variable):
    """The interpreter of a peer which cannot be installed beside the rest, if one is named."""
    if not os.environ.get(variable):
        print(f"(a peer is absent: set {variable} to an interpreter that has it)")
    return os.environ.get(variable)


SECTIONS: dict[str, Callable[[], None]] = {}


def section(name):
    """Register a function that measures something and records it."""
    return lambda function: SECTIONS.setdefault(name, function)


def job(name, title, target):
    """Register a function that sets up a `Contest`. `target` is the ratio aimed for."""

    def register(function):
        SECTIONS[f"job {name}"] = partial(report, title, target, function)
        return function

    return register


def timed(call, budget):
    """The median of three or more warm runs, and a result. Long calls get fewer, or a cold one."""
    times, warm = [], 0.0
    while (
        not times
        or (len(times) == 1 and times[0] < _COLD)
        or ((warm < budget or len(times) < 4) and times[0] + warm < 1 + 4 * budget)
    ):
        start = time.perf_counter()
        result = call()
        elapsed = time.perf_counter() - start
        if isinstance(result, Elsewhere):
            return result
        warm += elapsed * bool(times)
        times.append(elapsed)
    return statistics.median(times[1:] or times), result


def quickly(call, budget=0.02):
    return timed(call, budget)[0]


def compare(model, cases):
    """Time and record ``{(input, method): (skprob's call, its counterpart's or None)}``."""
    time.sleep(0.15)
    for (_, method), calls in cases.items():
        for call in calls if "n_jobs=2" in method else calls[:1]:
            call()  # compiles, or starts the workers
    # joblib's dispatch is uneven, and is most of a small search.
    budget = 1.0 if any("n_jobs" in method for _, method in cases) else 0.02
    mine = [quickly(ours, budget) for ours, _ in cases.values()]
    for (key, (_, peer)), own in zip(cases.items(), mine):
        theirs = peer and quickly(peer, budget)
        row = dict(zip(("Model", "Input", "Method"), (model, *key))) | {
            "Seconds": figures.short(own),
            "Counterpart's": figures.short(theirs) if peer else "",
            "Ratio": f"{theirs / own:.2f}" if peer else "",
        }
        print("  {:24}{:36}{:26}{:>9}{:>9}{:>8}".format(*row.values()), flush=True)
        figures.record("cases", row, 3)


def traced(call):
    """The result, and the most bytes that Python, numpy and numba held during the call."""
    gc.collect()
    tracemalloc.start()
    result = call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return result, peak


def report(title, target, function):
    print(f"  {title}")
    contest = function()
    print(f"  {'input':60}{contest.input_bytes / 1e6:7.0f} MB")
    times, memories = [], []
    for contender, call in contest.calls.items():
        time.sleep(0.3)  # the last contender's BLAS threads spin for a while after it ends
        memory = ""
        if not times or "skglm" in contender:  # these compile
            call()
        if not times:
            memory = f"{traced(call)[1] / 1e6:.0f} MB"
        elapsed, result = timed(call, 1.0)
        times.append(elapsed)
        memories.append(memory.removesuffix(" MB"))
        print(f"  {contender:48}{elapsed:10.5f} s{memory:>10}   {contest.accuracy(result)}")
    row = {"Job": title, "Seconds": figures.short(times[0]), "MB": memories[0]}
    row |= dict.fromkeys(["Fastest peer", "Its seconds", "Ratio", "Target"], "")
    if len(times) > 1:
        best, peer = min(zip(times[1:], list(contest.calls)[1:]))
        row["Fastest peer"], row["Its seconds"] = peer.partition(",")[0], figures.short(best)
        row["Ratio"], row["Target"] = f"{best / times[0]:.1f}", f"{target:g}"
        verdict = "met" if best / times[0] >= target else "MISSED"
        print(f"  {row['Ratio']}x the fastest peer; target {target:g}x {verdict}", flush=True)
    figures.record("jobs", row)
