"""One object for each family. Nothing outside this package asks which one it has."""

from .base import Family
from .binomial import Binomial
from .cox import Cox
from .gamma import Gamma
from .gaussian import Gaussian
from .glm import Glm
from .negbin import NegativeBinomial
from .poisson import Poisson
from .tweedie import Tweedie

GLM_FAMILIES: dict[str, Glm] = {
    family.name: family
    for family in (Gaussian(), Binomial(), Poisson(), NegativeBinomial(), Gamma(), Tweedie())
}

__all__ = ["GLM_FAMILIES", "Cox", "Family", "Gaussian", "Glm", "NegativeBinomial", "Tweedie"]
