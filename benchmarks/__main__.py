"""Print time, peak memory and accuracy for every job, or those whose names start as given."""

import os
import sys
import warnings
from importlib import import_module
from importlib.metadata import version

# These pin OpenBLAS to slower kernels, and are read when it loads.
for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(variable, None)


def main(prefixes):
    modules = {
        name: import_module(f"benchmarks.{name}")
        for name in ("measure", "linear", "paths", "generative", "latent", "overhead")
    }
    warnings.simplefilter("ignore")  # peers stop early on purpose
    packages = ("skprob", "scikit-learn", "skglm", "numpy", "numba")
    print(", ".join(f"{name} {version(name)}" for name in packages), f"on {os.cpu_count()} cores")
    for name in modules["measure"].JOBS:
        if name.startswith(prefixes):
            modules["measure"].report(name)
    if "startup".startswith(prefixes):
        modules["overhead"].report_startup()


main(tuple(sys.argv[1:]) or ("",))
