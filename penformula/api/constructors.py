"""The functions `glm`, `cox` and `anova`, which build a `Model` from a formula and data."""

import sys
from collections import ChainMap
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, Literal, TypedDict, Unpack, get_args

import numpy as np

from .. import collector
from ..design.build import build
from ..design.rows import DataArguments, Missing
from ..errors import LimitError, OptionError, check_choice, check_count, nearest
from ..families import CLASS_FAMILIES, GLM_FAMILIES, Cox, Family, FineGray, Gaussian, Tweedie
from ..families.cox import Ties
from ..limits import MAX_IMPUTATIONS
from ..penalties.network import adjacency
from ..penalties.options import PenaltyName, PenaltyOptions
from .model import Model

Competing = Literal["cause-specific", "fine-gray"]

_IMPUTATIONS = 20  # the default number of draws behind intervals and tests


class Options(TypedDict, total=False):
    """The keyword options that `glm`, `cox` and `anova` share. `glm` describes each option."""

    penalty: PenaltyName
    gamma: float | Sequence[float] | str | None
    l1_ratio: float | Sequence[float] | Literal["auto"]
    adaptive: bool | None
    standardize: bool
    weights: Any
    groups: Mapping[Any, Any] | None
    network: Any
    smoothing: float | Sequence[float] | None
    missing: Missing
    imputations: int
    robust: bool | None
    equal_var: bool | None
    context: Mapping[str, Any] | None


def glm(
    formula: str,
    data: Any,
    *,
    family: Any = "gaussian",
    power: float | None = None,
    **common: Unpack[Options],
) -> Model:
    """Specify a penalized generalized linear model by a formula.

    The penalty selects *blocks*: sets of columns that enter or leave the model together. Each term
    of the formula, even a factor or a spline, is one block, unless ``group()`` joins it to other
    terms. Nothing is fitted until you call a method such as `Model.fit`, which also chooses `lam`,
    the strength of the penalty.

    Parameters
    ----------
    formula : str
        An R-style formula, such as ``"y ~ age + log(dose) + C(site)"``, in which ``.`` stands for
        all other columns. A formula is run as Python code, so use only formulas that you trust.
        These functions give terms a special role:

        - ``group(a, b)`` joins several terms into one block.
        - ``free(a)`` keeps a term in the model, without a penalty.
        - ``collapse(f)`` lets the fit *fuse* levels of a factor, that is, give them exactly the
          same effect. The fused levels form a cluster of levels.
        - ``offset(x)`` adds `x` to the linear predictor, with a coefficient of 1.
        - ``cluster(id)`` declares that the rows with one `id` are a cluster of correlated rows.
          Standard errors, tests and resampling then allow for the correlation.
        - ``strata(set)`` names the matched sets of a binomial model, which is then conditional
          logistic regression. A set may have any number of cases.
        - ``Error(block/plot)``, or ``(1 | id)``, gives the units of a gaussian model random
          intercepts. See `anova`.
    data : DataFrame or dict
        The columns that the formula names, as a pandas frame, a polars frame or a dict. The data
        are never modified.
    family : str, default "gaussian"
        The distribution of the response:

        - "gaussian" has the identity link, and "binomial" has the logit link.
        - "poisson", "negbin", "gamma" and "tweedie" have the log link. "negbin" is the negative
          binomial, whose theta is estimated.
        - "ordinal" is the proportional odds model, for an ordered Categorical or whole numbers.
        - "multinomial" is logistic regression for classes in no order. A term is selected for all
          classes together.

        For the gaussian, binomial, Poisson, gamma and Tweedie families, you may instead pass a
        statsmodels family with the same link.
    power : float, optional
        The power of the mean in the Tweedie variance function, strictly between 1 and 2. The
        default is 1.5. Only ``family="tweedie"`` takes this option.
    penalty : {"lasso", "mcp", "scad", "composite_mcp"}, default "lasso"
        The penalty on each block. The lasso shrinks every selected block. The minimax concave
        penalty (MCP) and the smoothly clipped absolute deviation (SCAD) stop shrinking a block once
        its effect is large. On blocks of several columns, these are the group lasso, group MCP and
        group SCAD. The composite MCP also selects terms within groups.
    gamma : float, list of float or "auto", optional
        How soon MCP or SCAD stops shrinking: the larger `gamma` is, the closer the penalty is to
        the lasso. Given a list or "auto", `Model.fit` tunes `gamma` along with `lam`. The default
        is 3 for MCP and 3.7 for SCAD in the gaussian family, and is rescaled to suit each other
        family. This option is unrelated to ``family="gamma"``.
    l1_ratio : float, list of float or "auto", default 1
        The mix of `penalty` with ridge, from 0 to 1, as glmnet's ``alpha``. A value below 1 adds a
        ridge penalty (with the lasso, this is the elastic net), and 0 is ridge regression. Given a
        list, `Model.fit` tunes `l1_ratio` along with `lam`, on the same folds. "auto" tries 1, 0.5,
        0.1 and 0, but leaves out 0 for MCP, SCAD and sparse groups.
    adaptive : bool, optional
        Whether to use adaptive weights, which penalize an effect less if it is large in a
        preliminary fit. By default, they are used if the model has a collapsed factor.
    standardize : bool, default True
        Whether to standardize each block for the penalty, so that the fit does not depend on units
        or contrasts. If False, the penalty applies to the coefficients in the data's units. The
        coefficients are reported in the data's units in either case.
    weights : str, array-like or Series, optional
        A weight for each row, as R's ``weights`` and statsmodels' ``var_weights``. Give a column's
        name, an array in the order of the rows, or a Series, which is matched to `data` by its
        index. Rows with a weight of 0 are dropped.
    groups : dict, optional
        The groups of columns that each form one block, as ``{name: [columns]}``. With many
        columns, this is easier to write than ``group()``.
    network : list or DataFrame, optional
        Links between variables whose standardized coefficients should be similar. Give a list of
        edges ``(a, b)`` or ``(a, b, weight)``, or an adjacency matrix as a frame with the variables
        as its index and columns. A model cannot have both a network and groups.
    smoothing : float or list of float, optional
        The strength of the network's penalty. `Model.fit` tunes it over the list that you give,
        or by default over four values. A single number is used as it is.
    missing : {"drop", "raise", "impute"}, default "drop"
        What to do with the rows that have a missing value in a column that the model uses: drop
        them, raise a `DataError`, or impute the missing predictors. Selection and prediction then
        use each value's expectation given the row's other predictors, and intervals and tests use
        multiple imputation. A missing response, offset, weight, stratum or cluster still drops the
        row.
    imputations : int, default 20
        With ``missing="impute"``, the number of completed tables over which intervals and tests
        are pooled.
    robust : bool, optional
        Whether to use sandwich (robust) standard errors and tests even without ``cluster()``,
        which always uses them. Any `weights` are then sampling weights, and are scaled to a mean
        of 1 unless the response has binomial trials. By default, the sandwich is used for a 0/1,
        ordinal, multinomial or survival response whose weights are not whole numbers, and for a
        Fine-Gray model.
    equal_var : bool, optional
        Whether the tests and intervals of a gaussian model assume one variance for all rows. False
        gives the levels of its factors their own variances, as Welch's test does. By default, a
        model with a collapsed factor uses Welch's test unless the design is near balance and the
        variances look equal, and any other model assumes one variance.
    context : dict, optional
        The values and functions that the formula may name besides the data's columns, such as
        ``{"cutoff": 60}``. By default, they are the variables of the calling code.

    Returns
    -------
    Model
        The model, ready to be fitted.

    References
    ----------
    Yuan, M. and Lin, Y. (2006). Model selection and estimation in regression with grouped
    variables. *Journal of the Royal Statistical Society, Series B* 68, 49–67.

    Zhang, C.-H. (2010). Nearly unbiased variable selection under minimax concave penalty.
    *Annals of Statistics* 38, 894–942.

    Breheny, P. and Huang, J. (2015). Group descent algorithms for nonconvex penalized linear and
    logistic regression models with grouped predictors. *Statistics and Computing* 25, 173–187.

    Examples
    --------
    >>> import penformula as pf
    >>> model = pf.glm("bwt ~ group(age, lwt) + race + smoke + ui + ftv", pf.datasets.birthwt())
    >>> model.fit(lam=100).selected
    ['race', 'smoke', 'ui']
    """
    return _model(formula, data, common, _glm_family(family, power))


def cox(
    formula: str,
    data: Any,
    *,
    ties: Ties = "efron",
    competing: Competing = "cause-specific",
    **common: Unpack[Options],
) -> Model:
    """Specify a penalized Cox proportional hazards model by a formula.

    The default penalty is the lasso, which can be fitted with more predictors than patients. It
    selects *blocks*: terms, or groups of terms, that enter or leave the model as a whole. Nothing
    is fitted until you call a method such as `Model.fit`, which also chooses `lam`, the strength of
    the penalty.

    Parameters
    ----------
    formula : str
        An R-style formula. The response is ``Surv(time, event)``, or ``Surv(start, stop, event)``
        for late entry or time-varying covariates. The event may be a comparison, such as
        ``status == 2``. The terms are written as for `glm`, and ``strata(s)`` gives each level of
        `s` its own baseline hazard.

        If a status has more than two values, 0 means censored, and the other values are events that
        compete with this one. To name other censoring codes, write them as in
        ``Surv(time, status == 2, censored=[0, 1])``.
    data : DataFrame or dict
        The columns that the formula names, as a pandas frame, a polars frame or a dict. The data
        are never modified.
    ties : {"efron", "breslow"}, default "efron"
        The approximation to the partial likelihood where several events have the same time.
    competing : {"cause-specific", "fine-gray"}, default "cause-specific"
        The model for an event with which others compete. "cause-specific" gives ordinary hazard
        ratios, and absolute risks from a model of each cause. "fine-gray" is one model of the
        event's absolute risk, with subdistribution hazard ratios and sandwich standard errors.
    **common
        The options `penalty`, `gamma`, `l1_ratio`, `adaptive`, `standardize`, `weights`, `groups`,
        `network`, `smoothing`, `missing`, `imputations`, `robust` and `context`, which `glm`
        describes.

    Returns
    -------
    Model
        The model, ready to be fitted.

    References
    ----------
    Tibshirani, R. (1997). The lasso method for variable selection in the Cox model.
    *Statistics in Medicine* 16, 385–395.

    Fine, J. P. and Gray, R. J. (1999). A proportional hazards model for the subdistribution of a
    competing risk. *Journal of the American Statistical Association* 94, 496–509.

    Examples
    --------
    >>> import penformula as pf
    >>> model = pf.cox("Surv(time, status == 2) ~ age + log(bili) + sex", pf.datasets.pbc())
    >>> model.fit(lam=0.1).selected
    ['age', 'log(bili)']
    """
    check_choice("ties", ties, get_args(Ties))
    check_choice("competing", competing, get_args(Competing))
    family = FineGray(ties) if competing == "fine-gray" else Cox(ties)
    return _model(formula, data, common, family)


def anova(formula: str, data: Any, **common: Unpack[Options]) -> Model:
    """Specify a collapsing ANOVA, which finds the levels of each factor that differ.

    Pairwise tests can find that A differs from C while B differs from neither. Collapsing ANOVA
    instead drops the factors that show no effect, and sorts the levels of each other factor into
    clusters of levels that never overlap. The levels in a cluster are *fused*: they share one
    effect. By default, `Model.fit` gives each factor the fewest clusters that a lack-of-fit F test
    does not reject. The test is Welch's unless the design is near balance and the variances look
    equal. ``fit(select="bic")`` gives the penalized method of Bondell and Reich (2009).

    Parameters
    ----------
    formula : str
        An R-style formula for a linear model, written as for `glm`. Every factor is collapsed, as
        if it were inside ``collapse()``, and an ordered factor fuses only neighbouring levels.
        Numeric covariates are always kept, without a penalty. Each interaction is kept or dropped
        as a whole, and keeps its margins in.

        ``Error(block/plot)``, or ``(1 | block) + (1 | block:plot)``, declares error strata, as in a
        split plot or with repeated measures. The units get random intercepts, fitted by REML, and
        every test uses the right stratum. All units must lie within one outermost unit.
    data : DataFrame or dict
        The columns that the formula names, as a pandas frame, a polars frame or a dict. The data
        are never modified.
    **common
        The options `penalty`, `gamma`, `l1_ratio`, `adaptive`, `standardize`, `weights`, `groups`,
        `network`, `smoothing`, `missing`, `imputations`, `robust`, `equal_var` and `context`, which
        `glm` describes. `penalty`, `gamma` and `l1_ratio` do not apply to collapsed factors.

    Returns
    -------
    Model
        The model, ready to be fitted.

    References
    ----------
    Bondell, H. D. and Reich, B. J. (2009). Simultaneous factor selection and collapsing levels in
    ANOVA. *Biometrics* 65, 169–177.

    Examples
    --------
    >>> import penformula as pf
    >>> pf.anova("weight ~ feed", pf.datasets.chickwts()).fit().partition("feed")
    [['horsebean'], ['linseed', 'meatmeal', 'soybean'], ['casein', 'sunflower']]
    """
    return _model(formula, data, common, Gaussian(), anova=True)


def _glm_family(family: Any, power: Any) -> Family:
    """Return the family that `glm`'s arguments ask for, with its Tweedie power if it has one."""
    found = _named_family(family)
    if power is None:
        power = getattr(family, "var_power", None)  # the power of statsmodels' Tweedie family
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
    """Return the family for a name, or for a statsmodels family that has the same link."""
    name = type(family).__name__.lower()
    if name not in GLM_FAMILIES:
        known: dict[str, Family] = {**GLM_FAMILIES, **CLASS_FAMILIES}
        check_choice("family", family, known)
        return known[family]
    ours = GLM_FAMILIES[name]
    link = type(getattr(family, "link", None)).__name__
    if link.lower() != ours.link_name.lower():
        raise OptionError(
            f"The {name} family has the {ours.link_name} link here, not {link}; "
            f"pass family={name!r}."
        )
    return ours


def _checked_switch(name: str, value: Any) -> bool | None:
    """Return the value of an option that must be True, False or None."""
    if not isinstance(value, bool | np.bool_ | None):
        raise OptionError(f"{name} must be True, False or None, not {value!r}.")
    return None if value is None else bool(value)


def _model(formula: str, data: Any, given: Options, family: Family, anova: bool = False) -> Model:
    """Check the shared options, build the design, and return the Model.

    Only `glm`, `cox` and `anova` may call this function, and only directly: without `context`,
    the formula's variables are looked up two frames up the stack.
    """
    known = Options.__annotations__
    for name in given:
        if name not in known:
            raise OptionError(f"There is no option {name!r} here. {nearest(name, known)}")
    missing = given.get("missing", "drop")
    check_choice("missing", missing, get_args(Missing))
    imputations = given.get("imputations", _IMPUTATIONS)
    check_count("imputations", imputations, 2)
    if imputations > MAX_IMPUTATIONS:
        raise LimitError(f"imputations is limited to {MAX_IMPUTATIONS:,}, not {imputations:,}.")
    if "imputations" in given and missing != "impute":
        raise OptionError('imputations belongs to missing="impute".')
    robust = _checked_switch("robust", given.get("robust"))
    equal_var = _checked_switch("equal_var", given.get("equal_var"))
    scope = given.get("context")
    if scope is None:
        caller = sys._getframe(2)  # the user's code, which called glm, cox or anova
        scope = ChainMap(caller.f_locals, caller.f_globals)
    elif not isinstance(scope, Mapping):
        raise OptionError(f'context must be a dict, such as {{"cutoff": 60}}, not {scope!r}.')
    weights = given.get("weights")
    arguments = DataArguments(data, weights, missing, scope, robust, equal_var, int(imputations))
    # Pausing the garbage collector saves a third of the time on thousands of columns.
    with collector.resting():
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
