"""The three ways in: glm, cox and anova."""

import sys
from collections import ChainMap
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, Literal, TypedDict, Unpack, get_args

import numpy as np

from .. import collector
from ..design.build import build
from ..design.rows import DataArguments
from ..errors import OptionError, check_choice, nearest
from ..families import GLM_FAMILIES, Cox, Family, Gaussian, Tweedie
from ..families.cox import Ties
from ..penalties.network import adjacency
from ..penalties.options import PenaltyName, PenaltyOptions
from .model import Model


class Options(TypedDict, total=False):
    """The options that all models share. `glm` describes them."""

    penalty: PenaltyName
    gamma: float | Sequence[float] | str | None
    l1_ratio: float
    adaptive: bool | None
    standardize: bool
    weights: Any
    groups: Mapping[Any, Any] | None
    network: Any
    smoothing: float | Sequence[float] | None
    missing: Literal["drop", "raise"]
    robust: bool | None


def glm(
    formula: str,
    data: Any,
    *,
    family: Any = "gaussian",
    power: float | None = None,
    **common: Unpack[Options],
) -> Model:
    """A penalized generalized linear model.

    Parameters
    ----------
    formula : str
        Each term is one block, in or out as a whole. ``group()``, ``free()``, ``collapse()`` and
        ``offset()`` annotate terms, and ``.`` stands for the other columns. ``cluster(id)`` says
        that rows with one id are correlated: errors, tests and resamples then all allow for it.
    data : DataFrame or dict
    family : {"gaussian", "binomial", "poisson", "negbin", "gamma", "tweedie"}
        Or a statsmodels family. The last four have the log link. The negative binomial's theta is
        estimated.
    power : float, optional
        Of the Tweedie variance, between 1 and 2. The default is 1.5.
    penalty : {"lasso", "mcp", "scad", "composite_mcp"}, default "lasso"
    gamma : float, list of float or "auto", optional
        The concavity of MCP or SCAD. A list or "auto" is tuned. The default follows the family.
    l1_ratio : float, default 1
        Below 1 adds a ridge part; 0 is ridge.
    adaptive : bool, optional
        Weight each block by a pilot fit. On by default when a factor is collapsed.
    standardize : bool, default True
        If False, the penalty is on the coefficients in the data's units.
    weights : str or array, optional
        As R's ``weights`` and statsmodels' ``var_weights``.
    groups : dict, optional
        ``{name: [columns]}``, the wide-data spelling of ``group()``.
    network : list or DataFrame, optional
        Edges ``(a, b)`` or ``(a, b, weight)``, or an adjacency frame.
    smoothing : float or list of float, optional
        The strength of the network's term. Tuned by default.
    missing : {"drop", "raise"}, default "drop"
    robust : bool, optional
        Sandwich errors and tests, with the weights scaled to a mean of 1. It is on by default for
        a 0/1 or survival response whose weights are not whole numbers.

    Returns
    -------
    Model

    References
    ----------
    Yuan and Lin (2006). Model selection and estimation in regression with grouped variables.
    JRSS B 68, 49-67.

    Zhang (2010). Nearly unbiased variable selection under minimax concave penalty.
    Annals of Statistics 38, 894-942.

    Breheny and Huang (2015). Group descent algorithms for nonconvex penalized linear and logistic
    regression models with grouped predictors. Statistics and Computing 25, 173-187.

    Examples
    --------
    >>> import penformula as pf
    >>> model = pf.glm("bwt ~ group(age, lwt) + race + smoke + ui + ftv", pf.datasets.birthwt())
    >>> model.fit(lam=100).selected
    ['race', 'smoke', 'ui']
    """
    return _model(formula, data, common, _glm_family(family, power))


def cox(formula: str, data: Any, *, ties: Ties = "efron", **common: Unpack[Options]) -> Model:
    """A penalized Cox model.

    Parameters
    ----------
    formula : str
        The response is ``Surv(time, event)`` or ``Surv(start, stop, event)``. ``strata()`` may
        stand among the terms.
    data : DataFrame or dict
    ties : {"efron", "breslow"}
    **common
        As for `glm`.

    Returns
    -------
    Model

    References
    ----------
    Tibshirani (1997). The lasso method for variable selection in the Cox model.
    Statistics in Medicine 16, 385-395.

    Examples
    --------
    >>> import penformula as pf
    >>> model = pf.cox("Surv(time, status == 2) ~ age + log(bili) + sex", pf.datasets.pbc())
    >>> model.fit(lam=0.1).selected
    ['age', 'log(bili)']
    """
    check_choice("ties", ties, get_args(Ties))
    return _model(formula, data, common, Cox(ties))


def anova(formula: str, data: Any, **common: Unpack[Options]) -> Model:
    """Collapsing ANOVA: factors' levels are fused into clusters that never overlap.

    Factors collapse, numeric covariates are free, and interactions are blocks. By default, each
    factor gets the fewest clusters that a lack-of-fit F test allows.

    Parameters
    ----------
    formula : str
    data : DataFrame or dict
    **common
        As for `glm`.

    Returns
    -------
    Model

    References
    ----------
    Bondell and Reich (2009). Simultaneous factor selection and collapsing levels in ANOVA.
    Biometrics 65, 169-177.

    Examples
    --------
    >>> import penformula as pf
    >>> pf.anova("weight ~ feed", pf.datasets.chickwts()).fit().partition("feed")
    [['horsebean'], ['linseed', 'meatmeal', 'soybean'], ['casein', 'sunflower']]
    """
    return _model(formula, data, common, Gaussian(), anova=True)


def _glm_family(family: Any, power: Any) -> Family:
    found = _named_family(family)
    if power is None:
        power = getattr(family, "var_power", None)  # statsmodels' name for it
    if power is None:
        return found
    if not isinstance(found, Tweedie):
        raise OptionError('power belongs to family="tweedie".')
    if not isinstance(power, Real) or not 1 < float(power) < 2:
        raise OptionError(
            f'power must be between 1 (family="poisson") and 2 ("gamma"), not {power!r}.'
        )
    return Tweedie(float(power))


def _named_family(family: Any) -> Family:
    """From its name, or from statsmodels' family with the same link."""
    name = type(family).__name__.lower()
    if name not in GLM_FAMILIES:
        check_choice("family", family, GLM_FAMILIES)
        return GLM_FAMILIES[family]
    ours = GLM_FAMILIES[name]
    link = type(getattr(family, "link", None)).__name__
    if link.lower() != ours.link_name.lower():
        raise OptionError(
            f"The {name} family has the {ours.link_name} link here, not {link}; "
            f"pass family={name!r}."
        )
    return ours


def _model(formula: str, data: Any, given: Options, family: Family, anova: bool = False) -> Model:
    known = Options.__annotations__
    for name in given:
        if name not in known:
            raise OptionError(f"There is no option {name!r} here. {nearest(name, known)}")
    missing = given.get("missing", "drop")
    check_choice("missing", missing, ("drop", "raise"))
    robust = given.get("robust")
    if not isinstance(robust, bool | np.bool_ | None):
        raise OptionError(f"robust must be True, False or None, not {robust!r}.")
    caller = sys._getframe(2)  # of glm, cox or anova
    scope = ChainMap(caller.f_locals, caller.f_globals)
    arguments = DataArguments(
        data, given.get("weights"), missing, scope, None if robust is None else bool(robust)
    )
    with collector.resting():  # which saves a third of the time on thousands of columns
        training = build(formula, family, arguments, given.get("groups"), anova)
    layout = training.spec.layout
    network = given.get("network")
    options = PenaltyOptions.checked(
        layout,
        name=given.get("penalty", "lasso"),
        gamma=given.get("gamma"),
        l1_ratio=given.get("l1_ratio", 1.0),
        adaptive=given.get("adaptive"),
        standardize=given.get("standardize", True),
        network=None if network is None else adjacency(network, layout),
        smoothing=given.get("smoothing"),
    )
    return Model(training, options)
