"""pomegranate's and pgmpy's Chow-Liu trees, timed in an environment of their own.

Usage: ``python tree_worker.py PEER ROWS.npy``. Prints the seconds and the undirected edges as JSON.
"""

import json
import sys
import time

import numpy as np


def pomegranate(X):
    from pomegranate.bayesian_network import BayesianNetwork

    structure = BayesianNetwork(algorithm="chow-liu").fit(X).structure
    return [(parent, child) for child, parents in enumerate(structure) for parent in parents]


def pgmpy(X):
    import pandas as pd
    from pgmpy.estimators import TreeSearch

    search = TreeSearch(pd.DataFrame(X), root_node=0)
    return search.estimate(estimator_type="chow-liu", show_progress=False).edges()


if __name__ == "__main__":
    fit, X = globals()[sys.argv[1]], np.load(sys.argv[2])
    fit(X[:1000])
    start = time.perf_counter()
    edges = fit(X)
    print(json.dumps([time.perf_counter() - start, [[int(a), int(b)] for a, b in edges]]))
