"""A loss that is a quadratic form, which stands in for the rows of a tall table.

The mean loss is eta' F eta / (2 W) + y' eta. Here eta holds coefficients and not predictions, and F
holds the rows' cross products, as design/cross_products.py describes. Most of eta is often zero,
and only the other rows of F are read.
"""

from ...arrays import Floats
from ..compiling import inner, summing
from .data import Loss


@summing
def form_product(loss: Loss, v: Floats, out: Floats) -> None:
    """Set `out` to F v, divided by the total weight."""
    form = loss.form
    for j in range(len(out)):
        out[j] = 0.0
    for a in range(len(v)):
        if v[a] != 0.0:
            multiplier = v[a] / loss.total
            for j in range(len(out)):
                out[j] += multiplier * form[a, j]


@inner
def quadratic_form(loss: Loss, eta: Floats, gradient: Floats) -> float:
    """Return the mean loss, and fill `gradient`."""
    form_product(loss, eta, gradient)
    total = 0.0
    for a in range(len(eta)):
        total += eta[a] * (gradient[a] / 2 + loss.y[a])
        gradient[a] += loss.y[a]
    return total
