"""The likelihoods, with one `Family` object for each. base.py says how to add a family.

Code that fits or reports a model asks a family for a property, such as `has_dispersion`, and does
not branch on the family's name.
"""

from .base import Family
from .binomial import Binomial
from .cox import Cox
from .fine_gray import FineGray
from .gamma import Gamma
from .gaussian import Gaussian
from .glm import Glm
from .many_classes import ManyClasses
from .matched import ConditionalLogistic
from .multinomial import Multinomial
from .negbin import NegativeBinomial
from .ordinal import Ordinal
from .poisson import Poisson
from .tweedie import Tweedie

# The families that `glm(family=...)` offers, by name, each with its default shape.
GLM_FAMILIES: dict[str, Glm] = {
    family.name: family
    for family in (Gaussian(), Binomial(), Poisson(), NegativeBinomial(), Gamma(), Tweedie())
}
# The families of a response with classes, which learn the classes when they read the response.
CLASS_FAMILIES: dict[str, ManyClasses] = {
    family.name: family for family in (Ordinal(), Multinomial())
}

__all__ = [
    "CLASS_FAMILIES",
    "GLM_FAMILIES",
    "ConditionalLogistic",
    "Cox",
    "Family",
    "FineGray",
    "Gaussian",
    "Glm",
    "NegativeBinomial",
    "Tweedie",
]
