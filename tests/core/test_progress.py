"""Iterative fits report to scikit-learn's callbacks."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn import callback
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

import skprob
from skprob.distributions import Gaussian

from ..families import draw

Y = np.arange(300) % 3
X = draw("counts", Y)
HOLED = draw("counts", Y, holes=0.2)

FITS = [
    (skprob.GaussianMixture(2, random_state=0, n_init=2), HOLED),
    (skprob.Mixture(n_components=2, random_state=0), X),
    (skprob.HiddenMarkovModel(n_components=2, random_state=0), X),
    (skprob.GenerativeClassifier(unlabeled=2), X),
    (skprob.CoClustering(random_state=0), X),
    (Gaussian(), HOLED),
    (skprob.MAPLogisticRegression(), X),
    (skprob.MAPLogisticRegression("group_lasso"), X),
]
UNSTOPPED = [(skprob.MAPLogisticRegressionCV(alphas=3), X), (skprob.Perceptron(), X)]


class Recorder(callback.FitCallback):
    def __init__(self, stop=False):
        self.events, self.stop = [], stop

    def setup(self, estimator, context):
        self.events.append("setup")

    def on_fit_task_begin(self, estimator, context):
        self.events.append(f"begin {context.task_name}")

    def on_fit_task_end(self, estimator, context):
        self.events.append(f"end {context.task_name}")
        return self.stop

    def teardown(self, estimator, context):
        self.events.append("teardown")


@pytest.mark.parametrize(("model", "rows"), FITS + UNSTOPPED)
def test_steps_are_reported_and_change_nothing(model, rows, capsys):
    recorder = Recorder()
    watched = clone(model).set_callbacks(recorder, callback.ProgressBar()).fit(rows, Y)
    events = recorder.events
    assert events[:2] + events[-2:] == ["setup", "begin fit", "end fit", "teardown"]
    assert events.count("begin iteration") == events.count("end iteration") > 1
    assert type(model).__name__ in capsys.readouterr().out
    method = next(
        name for name in ("predict", "transform", "score_samples") if hasattr(model, name)
    )
    assert_array_equal(
        getattr(watched, method)(rows), getattr(clone(model).fit(rows, Y), method)(rows)
    )


def test_restarts_are_reported():
    recorder = Recorder()
    clone(FITS[0][0]).set_callbacks(recorder).fit(HOLED)
    assert recorder.events.count("end starts") == 2


@pytest.mark.parametrize(("model", "rows"), FITS)
def test_a_callback_can_stop_the_fit(model, rows):
    with pytest.warns(ConvergenceWarning):
        clone(model).set_callbacks(Recorder(stop=True)).fit(rows, Y)
