"""Real data sets and other tools' results on them, from the directory ``$SKPROB_DATA``.

A test that asks for one is skipped when the variable is not set.
"""

import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest


def _path(name):
    directory = os.environ.get("SKPROB_DATA")
    if not directory:
        pytest.skip("SKPROB_DATA does not name the directory of reference data")
    return Path(directory) / name


def case(id):
    """One case of ``reference.json``."""
    cases = json.loads(_path("reference.json").read_text(encoding="utf-8"))
    return {entry["id"]: entry for entry in cases}[id]


def frame(name):
    """``<name>.csv.gz``, in which only an empty field is missing."""
    return pd.read_csv(_path(f"{name}.csv.gz"), keep_default_na=False, na_values=[""])


def arrays(name):
    """The arrays of ``<name>.npz``, by name."""
    with np.load(_path(f"{name}.npz")) as archive:
        return dict(archive)
