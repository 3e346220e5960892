"""Run by ``$ADELIE_PYTHON``, since adelie needs numpy 1: fit and time one path.

Reads the problem from the first file named, and writes the result to the second.
"""

import os
import sys
import time

import adelie
import numpy as np

problem = np.load(sys.argv[1])
X, y, alphas = np.asfortranarray(problem["X"]), problem["y"], problem["alphas"]
n, p = X.shape
n_outputs = 1 if y.max() == 1 else y.max() + 1
size = int(problem["group_size"])


def fit(n_threads):
    if n_outputs == 1:
        glm = adelie.glm.binomial(y.astype(float))
    else:
        glm = adelie.glm.multinomial(np.eye(n_outputs)[y])
    return adelie.grpnet(
        X,
        glm,
        groups=np.arange(0, p, size),
        penalty=np.full(p // size, np.sqrt(size)),
        lmda_path=alphas / (n * n_outputs),  # its loss is a mean over rows and classes
        tol=float(problem["tol"]),
        early_exit=False,
        progress_bar=False,
        n_threads=n_threads,
    )


def timed(n_threads):
    start = time.perf_counter()
    fit(n_threads)
    return time.perf_counter() - start


state = fit(1)
# Threads do not always help it, so it gets the better of one and all.
seconds = min(
    np.median([timed(count) for _ in range(3 if n_outputs == 1 else 1)])
    for count in {1, os.cpu_count()}
)
coefs = state.betas.toarray().reshape(-1, p, n_outputs).swapaxes(1, 2)
intercepts = np.reshape(state.intercepts, (-1, n_outputs))
np.savez(sys.argv[2], seconds=seconds, coefs=coefs, intercepts=intercepts)
