"""Counts of events, with a Gamma prior on their rates."""

from typing import Any

import numpy as np
from scipy import stats
from scipy.special import xlogy

from .._core.checks import check_number
from .._core.schema import Schema
from .._core.typing import Array, Parameters
from .family import Family, relative_change, require_proper
from .sums import Counts, SumDistribution, SumFamily, limiting_log


class Poisson(SumDistribution):
    """Independent columns of counts.

    Parameters
    ----------
    shape : float, default=0.1
    rate : float, default=0.001
        The Gamma prior on each mean: it adds ``shape`` events in ``rate`` rows, so the estimate
        is ``(events + shape) / (n + rate)``. Both 0 is maximum likelihood.

    Attributes
    ----------
    rates_ : ndarray of shape (n_features_in_,)
    posterior_ : list of frozen ``scipy.stats.gamma``
    """

    def __init__(self, shape: float = 0.1, rate: float = 0.001) -> None:
        self.shape = shape
        self.rate = rate

    def _bind(self, schema: Schema, n_components: int) -> Family:
        return PoissonFamily(schema, n_components, self.shape, self.rate)

    @property
    def rates_(self) -> Array:
        return self._fitted["rates"][0]

    @property
    def posterior_(self) -> list[Any]:
        rows = self._fitted["rows"][0]
        events = self.rates_ * rows
        require_proper(events, rows)
        return [stats.gamma(shape, scale=1 / rate) for shape, rate in zip(events, rows)]


class PoissonFamily(SumFamily):
    def __init__(self, schema: Schema, n_components: int, shape: float, rate: float) -> None:
        super().__init__(schema, n_components)
        self.shape, self.rate = check_number(shape, "shape"), check_number(rate, "rate")

    def blank(self) -> Parameters:
        return self.update({}, (self._zeros() + 1, self._zeros() + 1))

    def log_base(self, data: Counts) -> Array:
        return -data.log_factorials

    def update(self, parameters: Parameters, statistics: Any) -> Parameters:
        events, rows = statistics[0] + self.shape, statistics[1] + self.rate
        rates = np.divide(events, rows, out=np.ones(rows.shape), where=rows > 1e-100)
        return self.refresh({"rates": rates, "rows": rows})[0]

    def refresh(self, parameters: Parameters) -> tuple[Parameters, Array]:
        rates = parameters["rates"]
        logs, empty = limiting_log(rates, parameters["rows"])
        derived = {"slopes": logs, "offsets": -rates}
        derived |= {"slope_orders": empty, "offset_orders": np.zeros_like(empty)}
        return parameters | derived, rates.min(axis=1) >= 0

    def units(self) -> dict[str, Any]:
        return {"rates": 1.0}

    def gradient(self, parameters: Parameters, following: Parameters) -> Parameters:
        change = relative_change(parameters["rates"], following["rates"])
        return {"rates": following["rows"] * change}

    def log_prior(self, parameters: Parameters) -> Array:
        return (xlogy(self.shape, parameters["rates"]) - self.rate * parameters["rates"]).sum(
            axis=1
        )

    def sample(
        self, parameters: Parameters, labels: Array, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        return rng.poisson(parameters["rates"][labels]), np.empty((len(labels), 0), int)

    def _expected(self, parameters: Parameters, data: Counts, rows: Array, columns: Array) -> Array:
        return parameters["rates"][:, columns]
