"""The left side of a formula. Each form of response is a class, and the family names its form."""

from .base import LeftSide
from .classes import ClassResponse
from .events import BinaryResponse
from .matched import MatchedResponse
from .survival import SurvivalResponse

RESPONSE_FORMS: dict[str, type[LeftSide]] = {
    "number": LeftSide,
    "binary": BinaryResponse,
    "classes": ClassResponse,
    "matched": MatchedResponse,
    "survival": SurvivalResponse,
}
