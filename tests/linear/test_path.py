"""Paths against the optimality conditions, and cross-validation against explicit loops."""

from types import SimpleNamespace

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning, UndefinedMetricWarning
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.metrics import get_scorer, log_loss
from sklearn.model_selection import GroupKFold, KFold, StratifiedGroupKFold, StratifiedKFold
from sklearn.pipeline import make_pipeline

from skprob import MAPLogisticRegression, MAPLogisticRegressionCV, logistic_path
from skprob.priors import BetaPrior, DirichletPrior, GroupLassoPrior, LaplacePrior

from ..reference import arrays, frame
from .oracle import PRIORS, kkt_violation, make_data, make_penalty, objective


def points(path, y):
    for alpha, coef, intercept in zip(*path):
        yield SimpleNamespace(
            alpha=alpha, coef_=coef, intercept_=intercept, classes_=np.unique(y), fit_intercept=True
        )


def mixed_frame(n, n_classes):
    """With a level, a missing cell and a True that each occur in one row only."""
    X, y = make_data(n, 3, n_classes)
    table = pd.DataFrame(X * [1, 100, 0.1], columns=list("abc"))
    noisy = y + np.random.default_rng(0).integers(2, size=n)
    table["kind"] = np.array(list("pqrs"), dtype=object)[noisy]
    table.loc[3, "kind"], table.loc[n - 2, "kind"] = "rare", None
    table["flag"] = np.arange(n) == 5
    return table, y


@pytest.mark.parametrize("name", [*PRIORS, "flat"])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_every_point_is_optimal(name, n_classes):
    X, y = make_data(200, 12, n_classes)
    weights, penalty = np.random.default_rng(0).uniform(0.2, 3, 200), make_penalty(name, 12)
    path = logistic_path(X, y, penalty.prior, alphas=40, sample_weight=weights, tol=1e-12)
    assert path[1].shape == (40, 1 if n_classes == 2 else 3, 12)
    assert max(kkt_violation(p, X, y, penalty, weights) for p in points(path, y)) < 1e-5


@pytest.mark.parametrize(
    "name", ["gaussian", "laplace", "elastic_net_per_column", "groups_of_three", "sparse_group"]
)
@pytest.mark.parametrize(
    "shape", [(60, 600, 2), (80, 300, 4), (4000, 60, 2), (300, 900, 2, 0.02)], ids=str
)
def test_the_default_tolerance_holds_on_every_route(name, shape):
    X, y = make_data(*shape)
    penalty = make_penalty(name, shape[1])
    path = list(points(logistic_path(X, y, penalty.prior, alphas=50), y))
    assert max(kkt_violation(p, X, y, penalty) for p in path) < 2e-4
    for point in path[4::15]:
        best = MAPLogisticRegression(penalty.prior, alpha=point.alpha, tol=1e-13).fit(X, y)
        assert objective(point, X, y, penalty) <= best.objective_ * (1 + 1e-7)


@pytest.mark.parametrize("name", ["laplace_per_column", "elastic_net", "sparse_group"])
@pytest.mark.parametrize(
    "options", [{}, {"fit_intercept": False}, {"intercept_prior": BetaPrior(9)}]
)
def test_a_sparse_path_starts_where_the_first_weight_enters(name, options):
    X, y = make_data(150, 12, 2)
    penalty = make_penalty(name, 12)
    alphas, coefs, _ = logistic_path(X, y, penalty.prior, alphas=3, **options)
    penalised = np.broadcast_to(penalty.l1, 12) > 0
    below = MAPLogisticRegression(penalty.prior, alpha=alphas[0] * 0.9999, **options).fit(X, y)
    assert not coefs[0][:, penalised].any()
    assert below.coef_[:, penalised].any()
    assert_allclose(alphas / alphas[0], [1, 0.1, 0.01])


@pytest.mark.parametrize("options", [{"fit_intercept": False}, {"intercept_prior": BetaPrior(9)}])
def test_wide_groups_in_any_order(options):
    X, y = make_data(30, 400, 2)
    prior = GroupLassoPrior(np.arange(400) % 50, l1_ratio=0.05)
    alphas, coefs, _ = logistic_path(X, y, prior, alphas=30, tol=1e-13, **options)
    for alpha, coef in zip(alphas[9::10], coefs[9::10]):
        single = MAPLogisticRegression(prior, alpha=alpha, tol=1e-13, **options).fit(X, y)
        assert_allclose(coef, single.coef_, atol=1e-5)


def test_grids():
    X, y = make_data(60, 200, 2)
    assert_allclose(logistic_path(X, y, "beta", alphas=3)[0], [1e4, 1, 1e-4])
    path = logistic_path(X, y, "laplace", alphas=[0.01, 1e6, 3, 3, 2.9, 5], tol=1e-12)
    assert_array_equal(path[0], [1e6, 5, 3, 3, 2.9, 0.01])
    penalty = make_penalty("laplace", 200)
    assert max(kkt_violation(p, X, y, penalty) for p in points(path, y)) < 1e-6


def test_a_path_that_falls_short_warns():
    X, y = make_data(60, 4, 2)
    with pytest.warns(ConvergenceWarning, match="max_iter=1 "):
        logistic_path(X, y, "gaussian", alphas=4, max_iter=1)
    X[:, 2] = y
    with pytest.warns(ConvergenceWarning, match="separated along column 2"):
        logistic_path(X, y, LaplacePrior({2: np.inf}), alphas=[1, 0.5])


@pytest.mark.parametrize(
    ("prior", "n_classes", "scoring", "options"),
    [
        ("gaussian", 2, "neg_log_loss", {}),
        ("beta", 3, "neg_log_loss", {"class_weight": "balanced"}),
        ("group_lasso", 3, "neg_log_loss", {}),
        ("group_lasso", 2, "neg_brier_score", {"class_weight": {0: 3}}),
        ("elastic_net", 3, "accuracy", {"intercept_prior": DirichletPrior(2)}),
        ("gaussian", 2, "roc_auc", {"standardize": True, "fit_intercept": False}),
    ],
)
def test_scores_equal_an_explicit_loop(prior, n_classes, scoring, options):
    X, y = mixed_frame(120, n_classes)
    weights = np.random.default_rng(1).integers(4, size=120).astype(float)
    weights[[3, 5, -2]] = 1
    options = {**options, "tol": 1e-13}
    model = MAPLogisticRegressionCV(prior, alphas=[9, 3, 1, 0.3], cv=3, scoring=scoring, **options)
    model.fit(X, y, weights)
    expected = np.empty((3, 4))
    for i, (train, test) in enumerate(StratifiedKFold(3).split(X, y)):
        for j, alpha in enumerate(model.alphas_):
            fit = MAPLogisticRegression(prior, alpha=alpha, **options)
            fit.fit(X.iloc[train], y[train], weights[train])
            scorer = get_scorer(scoring)
            expected[i, j] = scorer(fit, X.iloc[test], y[test], sample_weight=weights[test])
    assert_allclose(model.scores_, expected, rtol=0, atol=1e-6)
    assert model.alpha_ == model.alphas_[expected.mean(axis=0).argmax()]
    refit = MAPLogisticRegression(prior, alpha=model.alpha_, **options).fit(X, y, weights)
    assert_allclose(model.predict_proba(X), refit.predict_proba(X), atol=1e-10)
    assert model.coefs_paths_.shape == (3, 4, *refit.coef_.shape)


@pytest.mark.parametrize("n_classes", [2, 3, 4])
def test_a_fold_may_lack_a_class(n_classes):
    X, y = make_data(90, 4, n_classes)
    rows = np.arange(90)
    train, test = rows[(y != 1) & (rows < 60)], rows[60:]
    splits = [(train, test), (rows[30:], rows[:30])]
    model = MAPLogisticRegressionCV(alphas=[1.0], cv=splits).fit(X, y)
    proba = np.zeros((30, n_classes))
    if n_classes == 2:
        proba[:, 0] = 1
    else:
        fit = MAPLogisticRegression().fit(X[train], y[train])
        proba[:, fit.classes_] = fit.predict_proba(X[test])
    assert model.scores_[0, 0] == pytest.approx(-log_loss(y[test], proba), abs=1e-6)


def test_a_fold_that_cannot_be_scored_is_left_out():
    X, y = make_data(90, 4, 2)
    rows = np.arange(90)
    splits = [(rows[30:], rows[:30][y[:30] == 1]), (rows[:60], rows[60:])]
    with pytest.warns(UndefinedMetricWarning):
        model = MAPLogisticRegressionCV(alphas=[1e3, 1], cv=splits, scoring="roc_auc").fit(X, y)
    assert model.alpha_ == model.alphas_[model.scores_[1].argmax()]


def test_one_standard_error_rule_and_parallel_folds():
    X, y = make_data(200, 20, 2)
    best = MAPLogisticRegressionCV("laplace", alphas=20).fit(X, y)
    with joblib.parallel_config("threading"):
        model = MAPLogisticRegressionCV("laplace", alphas=20, rule="one_se", n_jobs=2).fit(X, y)
    assert_array_equal(model.scores_, best.scores_)
    means = best.scores_.mean(axis=0)
    bar = means.max() - best.scores_[:, means.argmax()].std(ddof=1) / np.sqrt(5)
    assert model.alpha_ == best.alphas_[means >= bar].max() > best.alpha_


@pytest.mark.parametrize(("cv", "splitter"), [(GroupKFold(3),) * 2, (3, StratifiedGroupKFold(3))])
def test_groups_reach_the_splitter(cv, splitter):
    X, y = make_data(90, 4, 2)
    groups = np.arange(90) % 7
    expected = MAPLogisticRegressionCV(alphas=[1, 9], cv=list(splitter.split(X, y, groups)))
    pipeline = make_pipeline(MAPLogisticRegressionCV(alphas=[1, 9], cv=cv))
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline.fit(X, y, groups=groups)
    assert_array_equal(pipeline[0].scores_, expected.fit(X, y).scores_)


@pytest.mark.parametrize("factor", [1e-4, 1e4])
def test_the_grid_grows_to_follow_the_units(factor):
    X, y = make_data(100, 20, 2)
    plain, scaled = (MAPLogisticRegressionCV(alphas=33, cv=3).fit(Z, y) for Z in (X, X * factor))
    assert scaled.alpha_ == pytest.approx(plain.alpha_ * factor**2)
    assert (np.diff(scaled.alphas_) < 0).all()


@pytest.mark.parametrize(
    ("name", "prior"), [("adult", "group_lasso"), ("sms_spam", "gaussian"), ("sms_spam", "laplace")]
)
def test_the_default_grid_is_as_good_as_a_much_wider_one(name, prior):
    data = frame(name)
    if name == "adult":
        X, y = data.drop(columns="income"), data.income
    else:
        X, y = CountVectorizer().fit_transform(data.iloc[:, 1]), data.label
    model = MAPLogisticRegressionCV(prior, cv=KFold(2)).fit(X, y)
    wide = MAPLogisticRegressionCV(prior, cv=KFold(2), alphas=np.geomspace(1e6, 1e-3, 46)).fit(X, y)
    assert 1e-3 < wide.alpha_ < 1e6
    assert model.scores_.mean(axis=0).max() >= wide.scores_.mean(axis=0).max() - 1e-4


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"alphas": 0}, "alphas must be"),
        ({"alphas": [1, 0]}, "positive numbers"),
        ({"alphas": 0.5}, "a count or a list"),
        ({"alpha_min_ratio": 1}, "alpha_min_ratio"),
        ({"rule": "worst"}, "rule must be"),
        ({"scoring": ["accuracy"]}, "one scorer"),
        ({"scoring": lambda *_: np.nan}, "no finite score"),
        ({"cv": []}, "no fold"),
    ],
)
def test_bad_parameters_leave_the_model_as_it_was(parameters, message):
    model = MAPLogisticRegressionCV(alphas=2).fit(*make_data(50, 3, 2))
    before = model.coef_
    with pytest.raises(ValueError, match=message):
        model.set_params(**parameters).fit(*make_data(50, 4, 3))
    assert model.coef_ is before
    assert model.n_features_in_ == 3


@pytest.mark.parametrize("size", [1, 5])
@pytest.mark.parametrize("shared", [0, 2])
def test_wide_columns_that_share_a_factor(size, shared):
    """Sweeps in a fixed order crawl on these. Optimality shows whether they stop short."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150, 1500))
    y = X[:, :40:4].sum(axis=1) + rng.logistic(size=150) > 0
    X += shared * rng.normal(size=(150, 1))
    prior = GroupLassoPrior(np.arange(1500) // size) if size > 1 else "laplace"
    alphas, coefs, intercepts = logistic_path(X, y, prior, alphas=40)

    def objective(alpha, coef, intercept):
        norms = np.linalg.norm(coef.reshape(-1, size), axis=1)
        losses = np.logaddexp(0, np.where(y, -1, 1) * (X @ coef[0] + intercept))
        return losses.sum() + alpha * np.sqrt(size) * norms.sum()

    for at in 15, 39:
        best = MAPLogisticRegression(prior, alpha=alphas[at], tol=1e-13).fit(X, y)
        slopes = ((best.predict_proba(X)[:, 1] - y) @ X).reshape(-1, size)
        pulls = np.linalg.norm(slopes, axis=1) / (alphas[at] * np.sqrt(size))
        assert pulls.max() < 1 + 1e-5
        assert_allclose(pulls[best.coef_.reshape(-1, size).any(axis=1)], 1, atol=1e-5)
        assert objective(alphas[at], coefs[at], intercepts[at]) < best.objective_ * (1 + 1e-7)


def test_a_grid_stops_growing_once_separable_rows_are_fitted_to_rounding_error():
    genes = arrays("srbct")
    model = MAPLogisticRegressionCV(alphas=17).fit(genes["X"], genes["y"])
    assert model.converged_
    assert model.alpha_ == model.alphas_[-1]
    assert 1e-12 < model.objective_ < 1e-9
