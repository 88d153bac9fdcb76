"""The gamma family, for positive amounts."""

import numpy as np
from scipy.special import gammaln

from ..arrays import Floats, Mask
from ..solver.losses.data import GAMMA, Loss
from .base import LogLikelihood
from .log_link import LogLink
from .observations import Observations
from .profile import profile_likelihood

_LARGE_SHAPE = 1e3  # from this shape on, Stirling's series keeps more digits than gammaln does


def _log_density_at_mean(shape: Floats) -> Floats:
    """Return the log density at 1 of gamma distributions with mean 1 and these shapes."""
    exact = shape * np.log(shape) - shape - gammaln(shape)
    stirling = np.log(shape / (2 * np.pi)) / 2 - 1 / (12 * shape)
    return np.where(shape < _LARGE_SHAPE, exact, stirling)


class Gamma(LogLink):
    """The gamma likelihood with the log link. The variance is phi mean^2, for a dispersion phi."""

    name = "gamma"
    title = "Gamma (log link)"
    ratio = "mean ratio"
    has_dispersion = True
    has_events = False
    kernel = GAMMA
    separable = False

    def variance(self, mean: Floats) -> Floats:
        return mean**2

    def pearson_residuals(self, y: Floats, eta: Floats) -> Floats:
        """Return y / mean - 1, in a form that cannot give infinity over infinity."""
        return y * np.exp(-eta) - 1

    def deviance_constant(self, data: Observations) -> float:
        return float(-data.share @ np.log(data.y) - 1)

    def check(self, data: Observations) -> tuple[Mask, str]:
        return data.y <= 0, "The gamma response {} is not positive"

    def curvature(self, data: Observations) -> float:
        return 1.0

    def null_intercept(self, data: Observations) -> tuple[float, bool]:
        return float(np.log(data.share @ (data.y * np.exp(-data.offset)))), True

    def log_likelihood(self, data: Observations, loss: Loss) -> LogLikelihood:
        """Return the profile log-likelihood, in which a row of weight w has gamma shape w / phi."""
        weights, counts = np.unique(data.weights[data.rows], return_counts=True)
        constant = -np.log(data.y[data.rows]).sum()

        def saturated(log_phi: float) -> float:
            return constant + counts @ _log_density_at_mean(weights * np.exp(-log_phi))

        return profile_likelihood(saturated, data.nobs, 1.0, data.total, self.curvature(data))
