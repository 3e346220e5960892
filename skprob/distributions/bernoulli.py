"""Biased coins with a Beta prior."""

from typing import Any

import numpy as np
from scipy import stats
from scipy.special import xlogy

from .._core.checks import check_choice, check_number
from .._core.schema import Schema
from .._core.typing import Array, Parameters
from .family import Family, relative_change, require_proper
from .sums import Counts, SumDistribution, SumFamily, limiting_log


class Bernoulli(SumDistribution):
    """Independent columns of 0 and 1, or of booleans.

    Parameters
    ----------
    a, b : float, default=1
        The Beta prior's pseudo-counts of ones and of zeros. Both 0 is maximum likelihood.
    estimate : "mean" or "map", default="mean"
        The posterior mean ``(ones + a) / (n + a + b)``, or its mode.

    Attributes
    ----------
    probabilities_ : ndarray of shape (n_features_in_,)
    posterior_ : list of frozen ``scipy.stats.beta``

    Examples
    --------
    >>> from skprob.distributions import Bernoulli
    >>> coin = Bernoulli().fit([[1]] * 7 + [[0]])
    >>> coin.probabilities_.tolist(), [round(float(p), 2) for p in coin.posterior_[0].interval(0.9)]
    ([0.8], [0.57, 0.96])
    """

    def __init__(self, a: float = 1, b: float = 1, estimate: str = "mean") -> None:
        self.a = a
        self.b = b
        self.estimate = estimate

    def _bind(self, schema: Schema, n_components: int) -> Family:
        return BernoulliFamily(schema, n_components, self)

    @property
    def probabilities_(self) -> Array:
        return self._fitted["probabilities"][0, 0]

    @property
    def posterior_(self) -> list[Any]:
        ones, zeros = self._fitted["posterior"][0]
        require_proper(ones, zeros)
        return list(map(stats.beta, ones, zeros))


class BernoulliFamily(SumFamily):
    """Probabilities have shape (components, 2, d): of a one, then of a zero."""

    highest = 1.0

    def __init__(self, schema: Schema, n_components: int, settings: Bernoulli) -> None:
        super().__init__(schema, n_components)
        self.settings = settings

    def blank(self) -> Parameters:
        self.prior = np.array([[check_number(getattr(self.settings, name), name)] for name in "ab"])
        mode = check_choice(self.settings.estimate, "estimate", ("mean", "map")) == "map"
        self.pseudo_counts = self.prior - (mode and self.prior.any())
        if self.pseudo_counts.min() < 0:
            raise ValueError(
                'estimate="map" needs a and b of at least 1: below that the posterior may have no '
                'mode. Use estimate="mean".'
            )
        return self.update({}, (self._zeros(), self._zeros()))

    def update(self, parameters: Parameters, statistics: Any) -> Parameters:
        ones, rows = statistics
        counts = np.stack([ones, np.where(rows - ones > 1e-13 * rows, rows - ones, 0)], axis=1)
        smoothed = counts + self.pseudo_counts
        totals = smoothed.sum(axis=1, keepdims=True)
        probabilities = np.divide(
            smoothed, totals, out=np.full(counts.shape, 0.5), where=totals > 0
        )
        fitted = {"probabilities": probabilities, "posterior": counts + self.prior, "rows": totals}
        return self.refresh(fitted)[0]

    def refresh(self, parameters: Parameters) -> tuple[Parameters, Array]:
        raw = parameters["probabilities"]
        probabilities = raw / raw.sum(axis=1, keepdims=True)
        logs, empty = limiting_log(probabilities, parameters["rows"])
        derived = {"slopes": logs[:, 0] - logs[:, 1], "offsets": logs[:, 1].copy()}
        derived |= {"slope_orders": empty[:, 0] - empty[:, 1], "offset_orders": empty[:, 1]}
        return parameters | derived | {"probabilities": probabilities}, raw.min(axis=(1, 2)) >= 0

    def units(self) -> dict[str, Any]:
        return {"probabilities": 1.0}

    def gradient(self, parameters: Parameters, following: Parameters) -> Parameters:
        change = relative_change(parameters["probabilities"], following["probabilities"])
        return {"probabilities": following["rows"] * change}

    def log_prior(self, parameters: Parameters) -> Array:
        return xlogy(self.pseudo_counts, parameters["probabilities"]).sum(axis=(1, 2))

    def sample(
        self, parameters: Parameters, labels: Array, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        chances = parameters["probabilities"][labels, 0]
        return (rng.random(chances.shape) < chances).astype(np.int64), np.empty(
            (len(labels), 0), int
        )

    def _expected(self, parameters: Parameters, data: Counts, rows: Array, columns: Array) -> Array:
        return parameters["probabilities"][:, 0, columns]

    def _choose(self, means: Array) -> Array:
        return (means > 0.5) * 1.0
