"""The three ways in: glm, cox and anova."""

import sys
from collections import ChainMap
from collections.abc import Mapping, Sequence
from typing import Any, TypedDict, Unpack

from ..errors import OptionError, check_choice, nearest
from ..formula.build import build
from ..penalties.network import adjacency
from ..penalties.penalty import Penalty
from .model import Model

_LINKS = {"gaussian": "Identity", "binomial": "Logit", "poisson": "Log", "gamma": "Log"}


class Options(TypedDict, total=False):
    """The options that all models share. `glm` describes them."""

    penalty: str
    gamma: float | Sequence[float] | str | None
    l1_ratio: float
    adaptive: bool | None
    standardize: bool
    weights: Any
    groups: Mapping[Any, Any] | None
    network: Any
    smoothing: float | Sequence[float] | None
    missing: str


def glm(formula: str, data: Any, *, family: Any = "gaussian", **common: Unpack[Options]) -> Model:
    """A penalized generalized linear model.

    Parameters
    ----------
    formula : str
        Each term is one block, in or out as a whole. ``group()``, ``free()``, ``collapse()`` and
        ``offset()`` annotate terms, and ``.`` stands for the other columns.
    data : DataFrame or dict
    family : {"gaussian", "binomial", "poisson", "gamma"} or a statsmodels family
        Gamma has the log link.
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

    Examples
    --------
    >>> import penformula as pf
    >>> model = pf.glm("bwt ~ group(age, lwt) + race + smoke + ui + ftv", pf.datasets.birthwt())
    >>> model.fit(lam=100).selected
    ['race', 'smoke', 'ui']
    """
    if not isinstance(family, str):
        name, link = type(family).__name__.lower(), type(getattr(family, "link", None)).__name__
        if name in _LINKS and link.lower() != _LINKS[name].lower():
            raise OptionError(
                f"The {name} family has the {_LINKS[name]} link here, "
                f"not {link}; pass family={name!r}."
            )
        family = name if name in _LINKS else family
    check_choice("family", family, _LINKS)
    return _model(formula, data, common, family)


def cox(formula: str, data: Any, *, ties: str = "efron", **common: Unpack[Options]) -> Model:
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

    Examples
    --------
    >>> import penformula as pf
    >>> model = pf.cox("Surv(time, status == 2) ~ age + log(bili) + sex", pf.datasets.pbc())
    >>> model.fit(lam=0.1).selected
    ['age', 'log(bili)']
    """
    check_choice("ties", ties, ("efron", "breslow"))
    return _model(formula, data, common, "cox", ties)


def anova(formula: str, data: Any, **common: Unpack[Options]) -> Model:
    """Collapsing ANOVA: factors' levels are fused into clusters that never overlap.

    Factors collapse, numeric covariates are free, and interactions are blocks.

    Parameters
    ----------
    formula : str
    data : DataFrame or dict
    **common
        As for `glm`.

    Examples
    --------
    >>> import penformula as pf
    >>> pf.anova("weight ~ feed", pf.datasets.chickwts()).fit().partition("feed")
    [['horsebean'], ['linseed', 'soybean'], ['meatmeal'], ['casein', 'sunflower']]
    """
    return _model(formula, data, common, "gaussian", anova=True)


def _model(
    formula: str, data: Any, options: Options, family: str, ties: str = "efron", anova: bool = False
) -> Model:
    for name in options.keys() - Options.__annotations__.keys():
        raise OptionError(
            f"There is no option {name!r} here. {nearest(name, Options.__annotations__)}"
        )
    get, caller = options.get, sys._getframe(2)
    check_choice("missing", get("missing", "drop"), ("drop", "raise"))
    built = build(
        formula,
        data,
        ChainMap(caller.f_locals, caller.f_globals),
        family=family,
        ties=ties,
        anova=anova,
        weights=get("weights"),
        groups=get("groups"),
        missing=options.get("missing", "drop"),
    )
    layout = built.design.layout
    network = None if get("network") is None else adjacency(get("network"), layout)
    penalty = Penalty.checked(
        layout, get("penalty", "lasso"), get("gamma"), get("l1_ratio", 1.0), get("adaptive"),
        get("standardize", True), network, get("smoothing"),
    )  # fmt: skip
    return Model(formula, built, penalty, "ebic" if anova else "cv")
