"""The parts of `Family` that Cox's model and conditional logistic regression share."""

from ..arrays import Floats
from ..solver.losses.data import Loss
from ..solver.losses.evaluate import derivatives_at
from .base import Family, LogLikelihood
from .glm import exp
from .observations import Observations


class Conditioned(Family):
    """A likelihood of who has the events, given how many each risk set or matched set has.

    Only ratios within such a set are estimated, so there is no intercept. The mean loss is -l / W.
    """

    has_intercept = False
    has_dispersion = False
    has_events = True
    has_classes = True
    takes_strata = True
    is_subdistribution = False
    least_squares = False
    shape_parameters = 0
    shape = 0.0
    explains_deviance = False
    size_name = "events"

    def mean(self, eta: Floats) -> Floats:
        """Return the relative hazard or odds, exp(eta)."""
        return exp(eta)

    def fisher_loss(self, loss: Loss, eta: Floats) -> Loss:
        """Return `loss` itself, since the observed information serves for such a likelihood."""
        return loss

    def sandwich_factor(self, data: Observations, clusters: int, residual_df: float) -> float:
        return 1.0

    def may_be_overdispersed(self, data: Observations) -> bool:
        return False

    def pearson(self, data: Observations, eta: Floats, parameters: float) -> None:
        return None

    def null_intercept(self, data: Observations) -> tuple[float, bool]:
        return 0.0, True

    def log_likelihood(self, data: Observations, loss: Loss) -> LogLikelihood:
        return lambda value: -value * data.total

    def residuals(self, data: Observations, eta: Floats) -> Floats:
        """Return each row's events minus its expected events: for Cox, martingale residuals."""
        return -derivatives_at(self.loss(data), eta).gradient / data.share

    def raw_parts(self, data: Observations) -> tuple[Floats, Floats]:
        """Return the events observed, and those expected under the null, as in a log-rank test."""
        return data.y, data.y - self.residuals(data, data.offset)
