"""Mixtures of Gaussians."""

from typing import Any

import numpy as np

from .._core.checks import check_numbers
from .._core.typing import Array, Parameters
from ..distributions.base import Component
from ..distributions.covariance import Covariance, Full
from ..distributions.family import Family
from ..distributions.gaussian import GaussianFamily
from ..distributions.independent import ByKind, Product, join_parameters, part_parameters
from ..priors import is_covariance
from .base import Given
from .mixture import BaseMixture


class GaussianMixture(BaseMixture):
    """A mixture of Gaussians, fitted by EM.

    Missing cells are integrated out exactly. Categorical columns of a frame are independent
    within each component, and the means and covariances are those of the numeric columns.

    Parameters
    ----------
    n_components : int or "bic", default=1
        "bic" adds components until the Bayesian information criterion stops improving.
    covariance_type : "full", "tied", "diag" or "spherical", default="full"
    prior : "weak", "flat", GaussianPrior or NormalInverseWishartPrior, default="weak"
        "weak" adds a tenth of a row with the covariance that is typical within components.
        "flat" is maximum likelihood. A ``GaussianPrior`` is on the means alone.
    fixed : tuple of "weights", "means" and "covariances", default=()
        These keep the values given in ``weights_init`` and so on.
    tol : float, default=1e-6
        EM stops when the objective per row is estimated to be this close to its optimum.
        0 runs exactly ``max_iter`` plain EM steps.
    max_iter : int, default=1000
    n_init : int, default=1
        How often to repeat the whole search, each of which compares many starts.
    weights_init, means_init, covariances_init : array-like, default=None
        Starting values, shaped like the attributes. Components keep the order given.
    random_state : int, RandomState, Generator or None, default=None
    warm_start : bool, default=False
        Continue from the previous fit, if it had the same shape.

    Attributes
    ----------
    weights_ : ndarray of shape (K,)
    means_ : ndarray of shape (K, d)
        Sorted by the first column, unless a start was given.
    covariances_, precisions_, precisions_cholesky_ : ndarray
        Of shape (K, d, d) for "full", (d, d) for "tied", (K, d) for "diag", (K,) for "spherical".
    components_ : list of distributions
    n_components_ : int
    bic_scores_ : dict
        Under "bic", the criterion of each size tried; infinite where a component collapsed.
    objective_history_ : ndarray of shape (n_iter_,)
        The log-likelihood plus the log prior after each step from the winning start.
    lower_bound_ : float
        Its last value, per row.
    converged_ : bool
    n_iter_ : int
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skprob import GaussianMixture
    >>> X = load_iris().data
    >>> X[::10, 1] = float("nan")
    >>> model = GaussianMixture(3, random_state=0).fit(X)
    >>> model.means_[:, 0].round(1).tolist()
    [5.0, 5.9, 6.5]
    >>> model.impute(X[:1]).round(1).tolist()
    [[5.1, 3.5, 1.4, 0.2]]
    """

    def __init__(
        self,
        n_components: int | str = 1,
        *,
        covariance_type: str = "full",
        prior: Any = "weak",
        fixed: Any = (),
        tol: float = 1e-6,
        max_iter: int = 1000,
        n_init: int = 1,
        weights_init: Any = None,
        means_init: Any = None,
        covariances_init: Any = None,
        random_state: Any = None,
        warm_start: bool = False,
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.prior = prior
        self.fixed = fixed
        self.tol = tol
        self.max_iter = max_iter
        self.n_init = n_init
        self.weights_init = weights_init
        self.means_init = means_init
        self.covariances_init = covariances_init
        self.random_state = random_state
        self.warm_start = warm_start

    def _component(self) -> Component:
        return ByKind(self.covariance_type, self.prior)

    def _given(self, family: Family) -> Given:
        if not len(family.schema.numeric):
            raise ValueError(
                "A Gaussian mixture needs a numeric column, but X has only categories or text: "
                f"{family.schema.describe(family.schema.categorical)}. Use Mixture."
            )
        gaussian, K = _gaussian_part(family), family.n_components
        weights, gaussian.fixed = self._given_weights(K, ("weights", "means", "covariances"))
        values: Parameters = {}
        seeds: Parameters = {}
        if self.means_init is not None:
            shape, meaning = (K, gaussian.kind.d), "one row per component, over the numeric columns"
            seeds["means"] = check_numbers(self.means_init, "means_init", shape, meaning)
            # Covariances estimated from the nearest rows only suit those rows' own means.
            if self.covariances_init is not None or "means" in gaussian.fixed:
                values |= seeds
        if self.covariances_init is not None:
            values["covariances"] = _check_covariances(self.covariances_init, gaussian.kind)
        parts = [values, {name: values[name] for name in gaussian.fixed & set(values)}, seeds]
        if gaussian is not family:
            parts = [join_parameters([part]) for part in parts]
        return Given(*(own | part for own, part in zip(weights, parts)))

    @property
    def _gaussians(self) -> tuple[Covariance, Parameters]:
        family = self._family
        whole = isinstance(family, GaussianFamily)
        parameters = self._parameters if whole else part_parameters(self._parameters, 0)
        return _gaussian_part(family).kind, parameters

    @property
    def means_(self) -> Array:
        return self._gaussians[1]["means"]

    @property
    def covariances_(self) -> Array:
        kind, parameters = self._gaussians
        return kind.compact(parameters["covariances"])

    @property
    def precisions_(self) -> Array:
        kind, parameters = self._gaussians
        return kind.compact(kind.precisions(parameters["factors"]))

    @property
    def precisions_cholesky_(self) -> Array:
        kind, parameters = self._gaussians
        factors = parameters["factors"]
        return kind.compact(factors.mT if isinstance(kind, Full) else factors)


def _gaussian_part(family: Any) -> GaussianFamily:
    return family.parts[0] if isinstance(family, Product) else family  # type: ignore[return-value]


def _check_covariances(value: Any, kind: Covariance) -> Array:
    shape = kind.compact(kind.from_diagonal(np.ones((kind.n_components, kind.d)))).shape
    covariances = kind.expand(check_numbers(value, "covariances_init", shape, kind.layout))
    for k, covariance in enumerate(covariances):
        if not (is_covariance(covariance) if isinstance(kind, Full) else covariance.min() > 0):
            raise ValueError(
                f"covariances_init must be symmetric and positive definite, but is not for "
                f"component {k}."
            )
    return kind.symmetric(covariances)
