"""The benchmark's data, models and peers."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd

import penformula as pf


def survset(name: str) -> pd.DataFrame:
    from SurvSet.data import SurvLoader

    frame = SurvLoader().load_dataset(name)["df"]
    return frame[["time", "event", *frame.columns.drop(["pid", "time", "event"])]].copy()


def simulate(n: int, p: int, family: str, size: int = 1, active: int = 10) -> pd.DataFrame:
    """Groups of `size` with correlation 0.6 inside; the first `active` groups have an effect."""
    random = np.random.default_rng(0)
    x = random.standard_normal((p, n))
    if size > 1:
        x *= np.sqrt(0.4)
        x += np.sqrt(0.6) * np.repeat(random.standard_normal((p // size, n)), size, axis=0)
    eta = random.uniform(-0.6, 0.6, active * size) @ x[: active * size]
    frame = pd.DataFrame(x.T, columns=[f"x{j}" for j in range(p)], copy=False)
    if family == "cox":
        death, loss = random.exponential(np.exp(-eta)), random.exponential(2, n)
        time = np.ceil(np.minimum(death, loss) * 365)  # whole days, so that times are tied
        head = {"time": time, "event": (death < loss) * 1.0}
    elif family == "binomial":
        head = {"y": (random.logistic(size=n) < eta) * 1.0}
    else:
        head = {"y": eta + random.standard_normal(n)}
    return pd.concat([pd.DataFrame(head), frame], axis=1)


def factors(n: int, levels: list[int], family: str) -> pd.DataFrame:
    """Every other factor has three clusters of levels; the rest have no effect."""
    random = np.random.default_rng(0)
    codes = [random.permutation(np.arange(n) % count) for count in levels]
    eta = sum((code % 3 - 1.0) for code in codes[::2])
    y = random.poisson(np.exp(0.2 * eta)) if family == "poisson" else eta + random.normal(size=n)
    return pd.DataFrame({"y": y} | {f"f{f}": pd.Categorical(code) for f, code in enumerate(codes)})


@dataclass(frozen=True)
class Workload:
    data: Callable[[], pd.DataFrame]
    family: str
    peers: tuple[str, ...]
    task: str = "path"  # or "loo", "cv", "fusion"
    penalty: str = "lasso"
    size: int = 1
    lams: int = 100
    ratio: float = 0.01  # of the smallest lam to the largest
    prebuilt: bool = False
    extra: dict[str, object] = field(default_factory=dict)

    def model(self, frame: pd.DataFrame) -> pf.Model:
        if self.task == "fusion":
            terms = " + ".join(f"collapse({name})" for name in frame.columns[1:])
            return pf.glm(f"y ~ {terms}", frame, family=self.family)
        if self.family == "cox":
            return pf.cox("Surv(time, event) ~ .", frame, ties="breslow")
        names = frame.columns[1:].to_numpy().reshape(-1, self.size)
        groups = dict(enumerate(names.tolist())) if self.size > 1 else None
        return pf.glm(
            "y ~ .", frame, family=self.family, penalty=self.penalty, groups=groups, **self.extra
        )


def _grouped(family: str, penalty: str, peers: tuple[str, ...]) -> Workload:
    """The grid is grpreg's default for this shape. Its binomial gamma of 3 is the plain 12."""
    extra = {"gamma": 12 if family == "binomial" else 3} if penalty == "mcp" else {}
    data = partial(simulate, 2000, 2000, family, 10)
    return Workload(data, family, peers, penalty=penalty, size=10, ratio=0.05, extra=extra)


VDV, DLBCL = partial(survset, "vdv"), partial(survset, "DLBCL")
COX_PEERS = ("glmnet", "coxnet", "adelie")
TALL = {"lams": 60, "ratio": 0.004}  # about where glmnet and Coxnet end their own paths

WORKLOADS = {
    "Cox lasso, vdv": Workload(VDV, "cox", COX_PEERS),
    "Cox lasso, DLBCL": Workload(DLBCL, "cox", COX_PEERS),
    "Cox lasso, 50,000x100": Workload(
        partial(simulate, 50_000, 100, "cox"), "cox", COX_PEERS, **TALL
    ),
    "logistic lasso, 50,000x100": Workload(
        partial(simulate, 50_000, 100, "binomial"), "binomial", ("glmnet", "adelie"), **TALL
    ),
    "group lasso, 2000x2000": _grouped("gaussian", "lasso", ("adelie", "grpreg")),
    "logistic group lasso, 2000x2000": _grouped("binomial", "lasso", ("adelie", "grpreg")),
    "group MCP, 2000x2000": _grouped("gaussian", "mcp", ("grpreg",)),
    "logistic group MCP, 2000x2000": _grouped("binomial", "mcp", ("grpreg",)),
    "logistic group MCP, 300x60": Workload(
        partial(simulate, 300, 60, "binomial", 10, 3),
        "binomial",
        ("grpreg",),
        penalty="mcp",
        size=10,
        ratio=1e-4,
        prebuilt=True,
        extra={"gamma": 12},
    ),
    "leave-one-out tuning, vdv": Workload(VDV, "cox", ("glmnet",), "loo", lams=40, ratio=0.05),
    "10-fold tuning, DLBCL": Workload(DLBCL, "cox", ("glmnet", "coxnet"), "cv"),
    "ten 24-level factors, n = 500": Workload(
        partial(factors, 500, [24] * 10, "gaussian"), "gaussian", ("smurf",), "fusion"
    ),
    "Poisson, five 20-level factors, n = 100,000": Workload(
        partial(factors, 100_000, [20] * 5, "poisson"), "poisson", ("smurf",), "fusion"
    ),
}
