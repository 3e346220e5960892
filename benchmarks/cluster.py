"""Fits on Parquet files four times the size of the workers' memory, beside dask-ml."""

import logging
import os
import tempfile
import time
from functools import partial
from pathlib import Path

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
from dask_ml.linear_model import LogisticRegression
from distributed import Client, LocalCluster

from skprob import GaussianMixture, MAPLogisticRegression, NaiveBayes

from . import data, figures
from .measure import section

N_FILES, ROWS, WIDTH, WORKER_BYTES = 250, 100_000, 40, 1e9


def write(folder, number):
    shared, rng = np.random.default_rng(0), np.random.default_rng(number + 1)
    centres, coef = shared.normal(size=(4, WIDTH)), shared.normal(size=WIDTH) / 5
    X = data.correlated(ROWS, WIDTH, rng) + 0.7 * centres[rng.integers(4, size=ROWS)]
    frame = pd.DataFrame(X, columns=[f"x{j}" for j in range(WIDTH)])
    frame["y"] = (X @ coef + rng.logistic(size=ROWS) > 0).astype(np.int8)
    frame.to_parquet(folder / f"{number:03}.parquet", use_dictionary=False)


def read(files):
    frame = dd.read_parquet(files)
    return frame.drop(columns="y"), frame["y"]


def peer(max_iter, X, y):
    """It takes arrays of known shape. Like skprob's input, these share one reading of a file."""

    def array(frame, *shape):
        parts = [part.to_numpy() for part in frame.to_delayed(optimize_graph=False)]
        return da.concatenate([da.from_delayed(part, shape, frame.values.dtype) for part in parts])

    model = LogisticRegression(solver="newton", max_iter=max_iter, tol=1e-12)
    return model.fit(array(X, ROWS, WIDTH), array(y, ROWS))


def objective(model, files):
    coef, intercept = np.ravel(model.coef_), model.intercept_

    def loss(file):
        frame = pd.read_parquet(file)
        signs = 1 - 2.0 * frame.pop("y").to_numpy()
        return np.logaddexp(0, signs * (frame.to_numpy() @ coef + intercept)).sum()

    return sum(dask.compute(*map(dask.delayed(loss), files))) + coef @ coef / 2


def fewest_steps(files):
    """That bring dask-ml within 1e-6 of the optimum on a part of the data."""
    best = objective(MAPLogisticRegression().fit(*read(files)), files)
    return next(
        steps
        for steps in range(100)
        if objective(peer(steps, *read(files)), files) <= best * (1 + 1e-6)
    )


def _usage():
    # getrusage would report the parent's peak, which a child inherits.
    peak = 1024 * int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
    return psutil.Process().io_counters().read_chars, peak


def measure(title, fit, files, n_workers):
    """On a new, warm cluster. Passes are the bytes that the workers read over the files' size.

    Fresh memory makes short fits uneven, so those under 45 s get the median of three runs.
    """
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    options |= {"memory_limit": WORKER_BYTES, "silence_logs": logging.ERROR}
    with LocalCluster(n_workers=n_workers, **options) as cluster, Client(cluster) as client:
        fit(*read(files[:4]))
        before, times = client.run(_usage), []
        while not times or (len(times) < 3 and times[0] < 45):
            start = time.perf_counter()
            model = fit(*read(files))
            times.append(time.perf_counter() - start)
        after = client.run(_usage)
    n_read = sum(after[worker][0] - before.get(worker, [0])[0] for worker in after) / len(times)
    row = {
        "Fit": title,
        "Workers": n_workers,
        "Seconds": f"{np.median(times):.1f}",
        "Passes": f"{n_read / sum(Path(file).stat().st_size for file in files):.1f}",
        "Peak MB of a worker": f"{max(peak for _, peak in after.values()) / 1e6:.0f}",
    }
    print("  ", row, flush=True)
    figures.record("cluster", row, 2)
    return model


@section("cluster")
def report():
    with tempfile.TemporaryDirectory() as name:
        dask.compute(*(dask.delayed(write)(Path(name), number) for number in range(N_FILES)))
        os.sync()  # or the first fit would share the cores with the writing
        files = sorted(map(str, Path(name).iterdir()))
        size = sum(Path(file).stat().st_size for file in files)
        print(f"  {size / 1e9:.2f} GB, {size / (2 * WORKER_BYTES):.1f} times two workers' memory")
        models = {
            "naive Bayes": NaiveBayes(),
            "mixture of 4 full Gaussians": GaussianMixture(4, random_state=0),
            "logistic regression": MAPLogisticRegression(),
        }
        for title, model in models.items():
            for n_workers in 2, 1:
                measure(title, model.fit, files, n_workers)
        # Its newton solver takes no prior, which is no loss on so many rows, and is its fastest.
        steps, best = fewest_steps(files[:2]), objective(models["logistic regression"], files)
        model = measure("dask-ml's logistic regression", partial(peer, steps), files, 2)
        print(f"  max_iter={steps}, objective gap {objective(model, files) / best - 1:.0e}")
