"""The rules of docs/architecture.md."""

import ast
import inspect
import pickle
import pickletools
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from support import FAMILIES, clinic, model

import penformula as pf
from penformula.api.constructors import Options
from penformula.families import GLM_FAMILIES
from penformula.families.log_link import LogLink

PACKAGE = Path(pf.__file__).parent
SOURCES = {path: ast.parse(path.read_bytes()) for path in sorted(PACKAGE.rglob("*.py"))}
# A module may import only from its own stage, and from earlier ones.
STAGES = [
    *("arrays", "collector", "errors", "limits", "version", "datasets"),
    *("solver", "families", "data", "formula", "checks", "imputation", "design", "penalties"),
    *("fitting.structure", "fitting.criteria", "fitting.problem", "fitting.separation"),
    *(
        "fitting.likelihood",
        "fitting.draws",
        "fitting.estimate",
        "fitting.unpenalized",
        "fitting.resampling",
    ),
    *(
        "fitting.penalized",
        "fitting.selection",
        "fitting.causes",
        "fitting.reruns",
        "fitting.defaults",
        "fitting.__init__",
    ),
    *("results", "inference", "report", "storage", "validation", "api", "estimators", "__init__"),
]
CLASSES = [
    node for tree in SOURCES.values() for node in ast.walk(tree) if isinstance(node, ast.ClassDef)
]


def module_of(path):
    return path.relative_to(PACKAGE).with_suffix("").parts


def stage_of(module):
    return STAGES.index(".".join(module[:2]) if module[0] == "fitting" else module[0])


def imports_of(path):
    """The package's modules that a file imports anywhere, under TYPE_CHECKING too."""
    own = module_of(path)
    for node in ast.walk(SOURCES[path]):
        if isinstance(node, ast.ImportFrom) and node.level:
            parent = own[: -node.level]
            names = [node.module] if node.module else [alias.name for alias in node.names]
            yield from (parent + tuple(name.split(".")) for name in names)


def test_imports_go_only_to_earlier_stages():
    backward = [
        (module_of(path), imported)
        for path in SOURCES
        for imported in imports_of(path)
        if stage_of(imported) > stage_of(module_of(path))
    ]
    assert backward == []


def test_no_modules_import_each_other_in_a_circle():
    modules = {module_of(path) for path in SOURCES}
    waiting = {}
    for path in SOURCES:
        waiting[module_of(path)] = {
            name if name in modules else (*name, "__init__") for name in imports_of(path)
        }
    while ready := [name for name, needs in waiting.items() if needs.isdisjoint(waiting)]:
        for name in ready:
            del waiting[name]
    assert list(waiting) == []


def test_only_the_families_know_their_names():
    asking = []
    for path, tree in SOURCES.items():
        if module_of(path)[0] in ("families", "datasets"):
            continue
        for node in ast.walk(tree):
            if isinstance(node, ast.Compare):
                texts = {part.value for part in ast.walk(node) if isinstance(part, ast.Constant)}
                if texts & set(FAMILIES):
                    asking.append((path.name, node.lineno))
    assert asking == []


def test_only_the_families_ask_for_the_kind_of_response():
    """Other code looks up the form of the response, or asks the family for a property."""
    asking = []
    for path, tree in SOURCES.items():
        if module_of(path)[0] == "families":
            continue
        for node in ast.walk(tree):
            compares = isinstance(node, ast.Compare) and "family.response" in ast.unparse(node)
            if compares or (isinstance(node, ast.Attribute) and node.attr == "risk_sets"):
                asking.append((path.name, node.lineno))
    assert asking == []


def test_each_class_has_a_docstring_and_a_name_of_its_own():
    assert [node.name for node in CLASSES if not ast.get_docstring(node)] == []
    counts = Counter(node.name.lstrip("_") for node in CLASSES)
    assert [name for name, count in counts.items() if count > 1] == []


def test_a_family_that_leaves_something_out_cannot_be_made():
    poisson = vars(type(GLM_FAMILIES["poisson"]))
    parts = {name: value for name, value in poisson.items() if not name.startswith("_")}
    assert type("Whole", (LogLink,), parts)().title == "Poisson"
    for left_out in parts:
        rest = {name: value for name, value in parts.items() if name != left_out}
        with pytest.raises(TypeError, match=left_out):
            type("Partial", (LogLink,), rest)()


RIGHT = "bs(a, df=4) + scale(b) * g + collapse(f) + group(c, d)"


@pytest.mark.parametrize("family", FAMILIES)
def test_a_predictor_predicts_without_the_training_rows(family):
    sizes = []
    for rows in (200, 4000):
        data = clinic(rows)
        data["time"] = data["time"].clip(upper=8)  # a baseline grows with the distinct times
        fit = model(family, RIGHT, data).fit(0.01)
        stored = pickletools.optimize(pickle.dumps(fit._fit.predictor))
        sizes.append(len(stored))
        predicted = pickle.loads(stored).predict(data, "mean")
        np.testing.assert_allclose(predicted, fit.fittedvalues, rtol=1e-9)
    assert sizes[1] - sizes[0] < 100


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("trip", [False, True], ids=["fresh", "unpickled"])
def test_stored_arrays_are_read_only(family, trip):
    fit = model(family, RIGHT, clinic(), weights="w").fit(0.01)
    fit.summary()
    if trip:
        fit = pickle.loads(pickle.dumps(fit))
    inner = fit._fit
    records = [inner.estimate, inner.design, inner.design.outcome, inner.predictor]
    arrays = [v for own in records for v in vars(own).values() if isinstance(v, np.ndarray)]
    assert len(arrays) >= 6
    assert not any(array.flags.writeable for array in arrays)


def public_callables():
    yield from (pf.glm, pf.cox, pf.anova, pf.load)
    yield from (getattr(pf.datasets, name) for name in pf.datasets.__all__)
    fit = model("gaussian", "group(a, b) + group(c, d) + collapse(f)", clinic()).fit(0.05)
    shown = [fit.model, fit, fit.summary(), fit.posthoc("f"), fit.model.fit_path()]
    shown += [fit.stability(2), fit.misgrouping(repeats=1)]
    for instance in shown:
        for name, method in inspect.getmembers(type(instance), inspect.isfunction):
            if not name.startswith("_"):
                yield method


def test_public_functions_document_their_parameters_and_returns():
    undocumented = []
    for function in public_callables():
        text = inspect.getdoc(function) or ""
        if "Returns\n-------" not in text:
            undocumented.append((function.__qualname__, "Returns"))
        section = text.partition("Parameters\n----------\n")[2]
        headings = [line.split(" : ")[0] for line in section.splitlines()]
        described = {name.strip("*") for line in headings for name in line.split(", ")}
        names = set(inspect.signature(function).parameters) - {"self"}
        if function is pf.glm:  # the other constructors refer to it for the options they share
            names = names - {"common"} | set(Options.__annotations__)
        for name in names - described:
            undocumented.append((function.__qualname__, name))
    assert undocumented == []
