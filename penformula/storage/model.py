"""The contents of a saved model, and their conversion to and from the file's `model` field.

In the file, terms are renumbered to count only the kept terms. `places` holds the positions of the
kept terms' coefficients, in each equation, and lastly the intercepts', in the fit's own coefficient
vector.
"""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import Any, get_args

import numpy as np
import pandas as pd

from ..arrays import Floats, Indices
from ..design.classes import class_index
from ..design.design import Coefficients
from ..design.spec import Spec
from ..families import (
    CLASS_FAMILIES,
    GLM_FAMILIES,
    ConditionalLogistic,
    Cox,
    Family,
    FineGray,
    NegativeBinomial,
    Tweedie,
)
from ..families.baseline import BaselineHazard
from ..families.cox import Ties
from ..fitting.likelihood.components import VarianceComponents
from ..fitting.likelihood.covariance import Covariance
from ..fitting.likelihood.estimability import Runaway
from ..fitting.likelihood.rubin import PooledCovariance
from ..formula.syntax import Cells, Variable
from ..inference.table import labelled
from ..limits import MAX_CLASSES
from ..report.tables import Summary
from ..results.predictor import Predictor
from ..results.tallies import HeldValue
from ..results.without_rows import FitWithoutRows
from .causes import decode_causes, decode_status, encode_causes, encode_status
from .consistency import check_consistency
from .imputer import decode_imputer, encode_imputer
from .privacy import kept_terms, without_censoring_times
from .terms import VariableWriter, decode_terms, decode_variables, encode_term
from .values import Json, decode, decode_frame, encode, encode_frame, finite_array, require

# The attributes of `Results` that every saved model keeps, besides `params`.
ALWAYS = (
    "method",
    "selected",
    "lam",
    "gamma",
    "smoothing",
    "l1_ratio",
    "nobs",
    "df_model",
    "df_resid",
    "llf",
    "llnull",
    "aic",
    "bic",
    "rsquared",
)
# The attributes of `Results` that only some families have, and that are saved if present.
SOMETIMES = ("rsquared_nagelkerke", "dispersion", "theta")
SAVED_GROUPS = range(2, 11)  # the numbers of risk groups whose cut-points are saved

# The classes of the families that are saved with their `shape`, by name.
_SHAPED = {family.name: family for family in (NegativeBinomial, Tweedie)}


@dataclass(frozen=True, eq=False)
class Saved:
    """Everything that is written to a model's file, or that has been read from one."""

    without_rows: FitWithoutRows
    params: pd.Series | pd.DataFrame
    attributes: dict[str, Any]  # the values of the attributes in ALWAYS and SOMETIMES
    summary: Summary
    # The default table(), if its intervals need the rows, as with few clusters, and otherwise None.
    # `without_rows` then has no covariance, which would give intervals that are too narrow.
    table: pd.DataFrame | None
    small_cells: list[str]  # a description of each level or stratum that has too few rows
    # A Cox model's cut-points, by the number of risk groups. A file need not have them.
    cut_points: dict[int, Floats]


def _encode_family(family: Family) -> Json:
    if isinstance(family, Cox):
        return {"name": family.name, "ties": family.ties}
    if family.classes:
        return {"name": family.name, "classes": encode(list(family.classes))}
    return {"name": family.name} | ({"shape": family.shape} if family.name in _SHAPED else {})


def _decode_family(stored: Json) -> Family:
    if "ties" in stored:
        require(stored["ties"] in get_args(Ties), "the rule for ties is not known")
        return {Cox.name: Cox, FineGray.name: FineGray}[stored["name"]](stored["ties"])
    if "classes" in stored:
        classes = tuple(decode(stored["classes"]))
        require(1 < len(set(classes)) == len(classes) <= MAX_CLASSES, "the classes are amiss")
        return type(CLASS_FAMILIES[stored["name"]])(classes)
    if "shape" in stored:
        shape = float(stored["shape"])
        low, high = (1, 2) if stored["name"] == Tweedie.name else (0, np.inf)
        require(low < shape < high, "the family's shape is out of range")
        return _SHAPED[stored["name"]](shape)
    if stored["name"] == ConditionalLogistic.name:
        return ConditionalLogistic()
    return GLM_FAMILIES[stored["name"]]


def _encode_baseline(baseline: BaselineHazard | None) -> Json | None:
    """Return the stored form of a baseline hazard, from which censoring times are removed."""
    if baseline is None:
        return None
    baseline = without_censoring_times(baseline)
    return {field.name: encode(getattr(baseline, field.name)) for field in fields(BaselineHazard)}


def _decode_baseline(stored: Json | None) -> BaselineHazard | None:
    if stored is None:
        return None
    names = ("times", "log_cumulative", "follow_up", "default_times")
    arrays = {name: np.array(decode(stored[name]), float) for name in names}
    edges = np.array(decode(stored["edges"]), np.int64)
    return BaselineHazard(edges=edges, mean_time=float(stored["mean_time"]), **arrays)


def _encode_components(components: VarianceComponents, size: int, places: Indices) -> Json:
    """Return the stored form of several variances, for the coefficients at `places` of `size`."""
    return {
        "basis": components.basis.dense(size)[places].tolist(),
        "to_coordinates": components.to_coordinates[:, places].tolist(),
        "variances": components.variances.tolist(),
        "uncertainty": components.uncertainty.tolist(),
        "roots": components.roots.tolist(),
        "starts": components.starts.tolist(),
        "of_strata": components.of_strata,
    }


def _decode_components(stored: Json | None, size: int) -> VarianceComponents | None:
    if stored is None:
        return None
    return VarianceComponents(
        basis=Coefficients(np.arange(size), finite_array(stored["basis"])),
        to_coordinates=finite_array(stored["to_coordinates"]),
        variances=finite_array(stored["variances"]),
        uncertainty=finite_array(stored["uncertainty"]),
        roots=finite_array(stored["roots"]),
        starts=np.array(stored["starts"], np.int64),
        of_strata=bool(stored["of_strata"]),
    )


def _encode_covariance(covariance: Covariance, size: int, places: Indices) -> Json:
    """Return the stored form of a covariance, for the coefficients at `places` of `size`."""
    stored = {
        "root": covariance.root.dense(size)[places].tolist(),
        "df": encode(float(covariance.df)),
    }
    if covariance.components:
        stored["components"] = _encode_components(covariance.components, size, places)
    if isinstance(covariance, PooledCovariance):
        parts = [part for part in covariance.parts if part.components]
        stored["imputations"] = covariance.imputations
        stored["parts"] = [_encode_covariance(part, size, places) for part in parts]
    return stored


def _decode_covariance(stored: Json, size: int) -> Covariance:
    root = Coefficients(np.arange(size), np.array(stored["root"], float))
    df = float(decode(stored["df"]))
    if "imputations" not in stored:
        return Covariance(root, df, components=_decode_components(stored.get("components"), size))
    parts = tuple(_decode_covariance(part, size) for part in stored["parts"])
    return PooledCovariance(root, df, imputations=int(stored["imputations"]), parts=parts)


def _encode_runaway(runaway: Runaway | None, kept: list[int], places: Indices) -> Json | None:
    """Return the stored form of a partial separation, with terms numbered by position in `kept`."""
    if runaway is None:
        return None
    return {
        "terms": [kept.index(t) for t in runaway.terms],
        "drift": runaway.drift[places].tolist(),
        "directions": runaway.directions[places].tolist(),
        "lost": [[kept.index(t), levels.tolist()] for t, levels in runaway.lost.items()],
    }


def _decode_runaway(stored: Json | None) -> Runaway | None:
    if stored is None:
        return None
    return Runaway(
        terms=tuple(stored["terms"]),
        drift=np.array(stored["drift"], float),
        directions=np.array(stored["directions"], float),
        lost={t: np.array(levels, bool) for t, levels in stored["lost"]},
    )


def _encode_held(
    held: dict[Variable, HeldValue] | None, place_of: VariableWriter
) -> list[Json] | None:
    if held is None:
        return None
    return [
        {"variable": place_of(variable), "values": own.values.tolist(), "text": own.text}
        for variable, own in held.items()
    ]


def _decode_held(
    stored: list[Json] | None, variables: list[Variable]
) -> dict[Variable, HeldValue] | None:
    if stored is None:
        return None
    return {
        variables[own["variable"]]: HeldValue(finite_array(own["values"]), str(own["text"]))
        for own in stored
    }


def _encode_sds(sds: dict[Variable, float] | None, place_of: VariableWriter) -> list[Any] | None:
    return None if sds is None else [[place_of(variable), sd] for variable, sd in sds.items()]


def encode_model(saved: Saved) -> Json:
    """Return the file's `model` field, or raise a FormulaError if the model cannot be saved."""
    fitted = saved.without_rows
    predictor = fitted.predictor
    spec = predictor.spec
    layout = spec.layout
    kept = kept_terms(fitted)
    place_of = VariableWriter(spec.encoder)
    places = layout.with_intercepts(layout.places_of(kept))
    intercepts = predictor.coefficients[layout.intercepts].tolist()
    covariance = None
    if fitted.covariance:
        covariance = _encode_covariance(fitted.covariance, layout.size, places)
        covariance["null_space"] = fitted.null[places].tolist()
    return {
        "formula": spec.formula,
        "family": _encode_family(spec.family),
        "attributes": {name: encode(value) for name, value in saved.attributes.items()},
        "params": [
            [name, encode(own)]
            for name, own in zip(saved.params.index, saved.params.to_numpy().tolist())
        ],
        "intercept": intercepts if spec.family.classes else intercepts[0],
        "terms": [encode_term(fitted, t, place_of) for t in kept],
        "offsets": [place_of(variable) for variable in spec.offsets],
        "strata": None if spec.strata is None else place_of(spec.strata),
        "response": {
            "written": spec.response,
            "variables": [place_of(variable) for variable in spec.response_variables],
            "event": spec.event,
            "status": encode_status(spec.status),
        },
        "weights": spec.weights,
        "frequencies": spec.has_frequencies,
        "cluster": spec.cluster,
        "columns": spec.columns,
        "held": _encode_held(fitted.held, place_of),
        "sds": _encode_sds(fitted.sds, place_of),
        "variables": place_of.stored,
        "imputer": encode_imputer(spec.imputer),
        "baseline": _encode_baseline(predictor.baseline),
        "causes": encode_causes(predictor.causes, places),
        "cut_points": [own.tolist() for own in saved.cut_points.values()],
        "cutoff": encode(fitted.cutoff),
        "covariance": covariance,
        "marginal_sets": [
            [kept.index(t), labels.tolist()] for t, labels in predictor.marginal_sets.items()
        ],
        "variances": encode(fitted.variances),
        "runaway": _encode_runaway(predictor.runaway, kept, places),
        "table": None if saved.table is None else encode_frame(saved.table.reset_index()),
        "table_corner": None if saved.table is None else saved.table.columns.name,
        "small_cells": bool(saved.small_cells),
        "summary": {
            "title": saved.summary.title,
            "sections": [
                [caption, encode_frame(table)] for caption, table in saved.summary.sections
            ],
            "notes": saved.summary.notes,
        },
    }


def _decode_fit(stored: Json) -> FitWithoutRows:
    """Return the fit in a file's `model` field. The fit's parts are not yet checked to agree."""
    variables, encoder = decode_variables(stored["variables"])
    family = _decode_family(stored["family"])
    terms = decode_terms(stored["terms"], stored["intercept"], family, variables, encoder)
    strata = None if stored["strata"] is None else variables[stored["strata"]]
    if not isinstance(strata, Cells | None):
        raise ValueError("the strata are not cells")
    spec = Spec(
        formula=stored["formula"],
        family=family,
        layout=terms.layout,
        encoder=encoder,
        offsets=[variables[place] for place in stored["offsets"]],
        strata=strata,
        cluster=stored["cluster"],
        weights=stored["weights"],
        columns=list(stored["columns"]),
        response=stored["response"]["written"],
        response_variables=[variables[place] for place in stored["response"]["variables"]],
        event=stored["response"]["event"],
        borrowed={},
        has_frequencies=bool(stored["frequencies"]),
        imputer=decode_imputer(stored.get("imputer")),
        status=decode_status(stored["response"].get("status")),
    )
    baseline = _decode_baseline(stored["baseline"])
    covariance = None
    null: Floats = np.empty((terms.layout.size, 0))
    if stored["covariance"] is not None:
        covariance = _decode_covariance(stored["covariance"], terms.layout.size)
        null = np.array(stored["covariance"]["null_space"], float)
    runaway = _decode_runaway(stored["runaway"])
    marginal_sets: dict[int, Indices] = {
        t: np.array(labels, np.int64) for t, labels in stored.get("marginal_sets", [])
    }
    causes = decode_causes(stored.get("causes"))
    predictor = Predictor(spec, terms.coefficients, baseline, runaway, marginal_sets, causes)
    held = _decode_held(stored["held"], variables)
    cutoff = float(decode(stored["cutoff"]))
    variances = decode(stored.get("variances"))
    if variances is not None:
        variances = {str(name): float(variance) for name, variance in variances.items()}
    sds = None
    if stored.get("sds") is not None:
        sds = {variables[place]: float(sd) for place, sd in stored["sds"]}
    return FitWithoutRows(predictor, terms.counts, covariance, null, cutoff, held, variances, sds)


def _decode_params(stored: list[Any], family: Family) -> pd.Series | pd.DataFrame:
    names = [name for name, _ in stored]
    values = [decode(own) for _, own in stored]
    if family.n_equations == 1:
        return pd.Series(values, names, float)
    return pd.DataFrame(values, names, class_index(family), float)


def decode_model(stored: Json) -> Saved:
    """Return the model in a file's `model` field, after checking that its parts agree."""
    table = None
    if stored["table"] is not None:
        table = decode_frame(stored["table"])
        table = table.set_axis(
            labelled(
                {name: table.pop(name) for name in ("class", "term", "level") if name in table}
            )
        )
        table.columns.name = stored.get("table_corner")
    summary = stored["summary"]
    sections = [(caption, decode_frame(frame)) for caption, frame in summary["sections"]]
    fitted = _decode_fit(stored)
    check_consistency(fitted)
    attributes = {name: decode(value) for name, value in stored["attributes"].items()}
    attributes.setdefault("l1_ratio", None)  # a file need not record it
    require(attributes.keys() >= set(ALWAYS), "some of its numbers are missing")
    saved = Saved(
        without_rows=fitted,
        params=_decode_params(stored["params"], fitted.predictor.spec.family),
        attributes=attributes,
        summary=Summary(summary["title"], sections, list(summary["notes"])),
        table=table,
        small_cells=["those of the file that it came from"] if stored["small_cells"] else [],
        cut_points={
            groups: np.sort(finite_array(own).ravel())
            for groups, own in zip(SAVED_GROUPS, stored.get("cut_points", []))
        },
    )
    saved.summary.as_text()  # a malformed table must raise an error on loading, not later
    return saved
