"""Fits to real data, against other tools' results."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import zscore
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, train_test_split

from skprob import LeastSquaresClassifier, MAPLogisticRegression
from skprob.priors import BetaPrior, GroupLassoPrior

from ..reference import arrays, case, frame


def check_fits(id, X, y, prior):
    """`prior` is a prior, or makes one from a reference fit."""
    reference = case(id)
    tolerance = reference["tolerance"]
    for fit in reference["values"]["fits"]:
        chosen = prior(fit) if callable(prior) else prior
        model = MAPLogisticRegression(chosen, alpha=1 / fit.get("C", 1)).fit(X, y)
        assert model.objective_ == pytest.approx(fit["objective"], rel=1e-7)
        model.set_params(tol=1e-12).fit(X, y)
        assert model.classes_.tolist() == reference["values"]["classes"]
        assert model.objective_ == pytest.approx(fit["objective"], rel=tolerance["objective_rel"])
        proba = model.predict_proba(X)[:5]
        assert_allclose(proba, fit["proba_first5"], rtol=0, atol=tolerance["proba"])
        if not fit.get("coef_unique", True):
            continue
        used = model.coef_.any(axis=0)
        coef = model.coef_ if "coef" in fit else model.coef_[:, used]
        expected = np.atleast_2d(fit.get("coef", fit.get("coef_of_active_columns")))
        assert_allclose(coef, expected, rtol=0, atol=tolerance["coef"])
        assert_allclose(model.intercept_, fit["intercept"], rtol=0, atol=tolerance["coef"])
        if "active_columns" in fit:
            assert_array_equal(np.flatnonzero(used), fit["active_columns"])
        if "active_groups" in fit:
            groups = np.array(reference["values"].get("groups", range(len(used))))
            assert_array_equal(np.unique(groups[used]), fit["active_groups"])


@pytest.mark.parametrize(
    ("id", "prior"),
    [("saheart_mle", "flat"), ("saheart_ridge", "gaussian"), ("saheart_lasso", "laplace")],
)
def test_saheart(id, prior):
    data = frame("saheart")
    X = data.assign(famhist=data.famhist == "Present")[case(id)["values"]["features"]]
    check_fits(id, zscore(X.to_numpy(float)) if prior == "laplace" else X, data.chd, prior)


def test_sms_lasso():
    data = frame("sms_spam")
    X = CountVectorizer(binary=True, min_df=5).fit_transform(data.text)
    check_fits("sms_lasso", X, data.label, "laplace")


def test_birthwt_group_lasso():
    data = frame("birthwt_grouped")
    prior = GroupLassoPrior(case("birthwt_group_lasso")["values"]["groups"])
    check_fits("birthwt_group_lasso", zscore(data.iloc[:, :16].to_numpy()), data.low, prior)


def test_srbct_grouped_multinomial():
    data = arrays("srbct")
    check_fits("srbct_grouped_multinomial", zscore(np.log(data["X"])), data["y"], "group_lasso")


def test_splice_group_lasso_from_the_raw_letters():
    data = frame("splice")
    y = data.pop("class")
    plain = data.isin(list("ACGT")).all(axis=1)
    check_fits("splice_multinomial_group_lasso", data[plain], y[plain], "group_lasso")


def test_endometrial_log_f():
    data = frame("endometrial")
    X = data[["NV", "PI", "EH"]]
    check_fits("endometrial_logf", X, data.HG, lambda fit: BetaPrior(fit["m"] / 2, fit["m"] / 2))


def test_endometrial_has_no_maximum_likelihood_estimate():
    data = frame("endometrial")
    with pytest.warns(UserWarning, match="separated along column 'NV', where"):
        model = MAPLogisticRegression("flat").fit(data[["NV", "PI", "EH"]], data.HG)
    assert not model.converged_


def test_letter_discriminant():
    reference, X = case("letter_lda"), frame("letter")
    values, tolerance, y = reference["values"], reference["tolerance"], X.pop("lettr")
    model = LeastSquaresClassifier().fit(X[:16000], y[:16000])
    proba = model.predict_proba(X[16000:16005])
    assert_allclose(proba, values["mle"]["proba_first5"], rtol=0, atol=tolerance["proba"])
    wrong = model.predict(X) != y
    assert wrong[:16000].sum() == values["mle"]["train_errors"]
    assert wrong[16000:].sum() == values["mle"]["test_errors"]

    # The reference has unit variance over n - K rather than n, and arbitrary signs.
    expected = np.array(values["fisher_directions"])
    directions = model.scalings_.T[: len(expected)] * np.sqrt((16000 - 26) / 16000)
    directions *= np.sign((directions * expected).sum(axis=1, keepdims=True))
    assert_allclose(directions, expected, rtol=0, atol=tolerance["directions"])
    ratios = values["explained_ratio"]
    assert_allclose(model.explained_variance_ratio_[: len(ratios)], ratios, atol=1e-9)


def test_grid_search_on_the_raw_adult_frame():
    X = frame("adult")
    y = X.pop("income")
    X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0, stratify=y)
    search = GridSearchCV(
        MAPLogisticRegression("group_lasso"),
        {"alpha": [1, 10, 100]},
        scoring="roc_auc",
        cv=3,
        error_score="raise",
    ).fit(X_train, y_train)
    assert roc_auc_score(y_test, search.predict_proba(X_test)[:, 1]) >= 0.90


def test_least_squares_on_wide_text():
    data = frame("sms_spam")
    X = CountVectorizer(binary=True).fit_transform(data.text)
    model = LeastSquaresClassifier(alpha=10).fit(X[:4000], data.label[:4000])
    assert X.shape[1] > 8000
    assert model.score(X[4000:], data.label[4000:]) > 0.97
