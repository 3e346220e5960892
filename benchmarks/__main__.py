"""Run every benchmark, or those whose names start as given, and rewrite doc/figures."""

import os
import sys
import warnings
from importlib import import_module
from importlib.metadata import version

# These pin OpenBLAS to slower kernels, and are read when it loads.
for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(variable, None)
os.environ["PYTHONWARNINGS"] = "ignore"  # peers stop early on purpose, in other processes too

# The cluster comes first, as its scheduler lives in this process, which later grows large.
MODULES = "cluster linear paths generative latent overhead interfaces untuned growth"


def main(prefixes):
    for name in MODULES.split():
        import_module(f"benchmarks.{name}")
    warnings.simplefilter("ignore")
    packages = ("skprob", "scikit-learn", "skglm", "numpy", "numba")
    print(", ".join(f"{name} {version(name)}" for name in packages), f"on {os.cpu_count()} cores")
    if prefixes == ("",):
        import_module("benchmarks.figures").clear()
    for name, run in import_module("benchmarks.measure").SECTIONS.items():
        if name.startswith(prefixes):
            print(f"\n{name}", flush=True)
            run()
    import_module("benchmarks.figures").summarize()


if __name__ == "__main__":
    main(tuple(sys.argv[1:]) or ("",))
