"""The base class of the families with a log link: Poisson, negative binomial, gamma and Tweedie."""

import numpy as np

from ..arrays import Floats
from .base import leaves_enough
from .glm import Glm, exp
from .observations import Observations


class LogLink(Glm):
    """A generalized linear model of counts or amounts, with log(mean) as its linear predictor."""

    response = "number"
    metrics = ("deviance",)
    explains_deviance = True
    has_classes = False
    least_squares = False
    link_name = "Log"

    def link(self, mean: Floats) -> Floats:
        return np.log(mean)

    def mean(self, eta: Floats) -> Floats:
        return exp(eta)

    def varies(self, data: Observations) -> bool:
        """Return whether the response varies, or its rate does because the offsets differ."""
        y = data.y[data.rows]
        return bool(np.ptp(y) > 0 or (y[0] > 0 and np.ptp(data.offset[data.rows]) > 0))

    def is_ordinary_limit(self, data: Observations, loss: float, terms: int, size: int) -> bool:
        """Return True if one term diverges, or if the positive responses outnumber the parameters.

        Only zeros can be separated, and a model can fit a table of counts closely without any
        separation, so little deviance is weak evidence. Other cases follow `leaves_enough`.
        """
        if terms == 1 or size < np.count_nonzero(data.y[data.rows]):
            return True
        return leaves_enough(loss, self.null_loss(data), terms)

    def outcome_regressors(self, data: Observations) -> Floats:
        """Return the response and its logarithm, shifted by a tenth of the mean for any zeros."""
        return np.array([data.y, np.log(data.y + data.average / 10)])

    def raw_parts(self, data: Observations) -> tuple[Floats, Floats]:
        """Return the response and the exposure, exp(offset)."""
        return data.y, exp(data.offset)
