"""Data to test on, and the mathematics written out again, independently of the package."""

import itertools
import json
from pathlib import Path

import cvxpy as cp
import numpy as np
import pandas as pd
from scipy.special import expit

import penformula as pf

RESPONSES = {
    "gaussian": "y",
    "binomial": "ill",
    "poisson": "count",
    "negbin": "visits",
    "gamma": "cost",
    "tweedie": "claim",
    "cox": "Surv(time, event)",
}
FAMILIES = list(RESPONSES)

FROZEN = Path(__file__).with_name("frozen")
DESIGNS = json.loads((FROZEN / "designs.json").read_text())
MGUS_TERMS = "age + sex + hgb + creat + mspike"


def mgus2():
    """Progression (ev 1) or death (2) at month t, with the columns that frozen/designs.R adds."""
    data = pd.read_csv(FROZEN / "mgus2.csv").assign(id=lambda d: d.index + 1)
    return data.assign(untied=data.t + data.id / 2000, w=1 + data.id % 3 / 2)


def clinic(n=120, seed=0):
    """Correlated numbers a to e, factors f and g, weights w, and a response for each family."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(n, 5)) + random.normal(size=(n, 1))
    f, g = (random.permutation(np.arange(n) % levels) for levels in (4, 3))
    eta = 0.6 * x[:, 0] - 0.4 * x[:, 1] + np.array([0, 0, 0.8, 0.8])[f] - 0.4
    return pd.DataFrame(x * [1, 3, 0.5, 1, 2] + [0, 5, 0, 0, -1], columns=list("abcde")).assign(
        f=np.array(list("pqrs"))[f],
        g=np.array(list("uvw"))[g],
        w=random.uniform(0.5, 2, n),
        y=eta + random.normal(size=n),
        ill=random.binomial(1, expit(eta)),
        count=random.poisson(np.exp(eta)),
        cost=random.gamma(3, np.exp(eta) / 3),
        time=np.ceil(10 * random.exponential(np.exp(-eta))),
        event=random.binomial(1, 0.7, n),
        visits=random.poisson(random.gamma(2, np.exp(eta))),
        claim=random.gamma(random.poisson(2 * np.exp(eta / 2)), np.exp(eta / 2) / 2),
    )


def graded(n=150, seed=0):
    """`clinic` with the response `grade`, whose four classes follow proportional odds."""
    data = clinic(n, seed)
    latent = data.y + np.random.default_rng([seed, 1]).logistic(size=n) / 2
    return data.assign(grade=np.searchsorted([-1, 0, 1.2], latent))


def noise(n, p, seed=0):
    random = np.random.default_rng(seed)
    x = pd.DataFrame(random.normal(size=(n, p))).add_prefix("x")
    outcomes = {
        "y": random.normal(size=n),
        "ill": np.arange(n) % 2,
        "time": random.exponential(size=n),
    }
    return x, pd.DataFrame(outcomes | {"event": random.binomial(1, 0.7, n)})


def wide(family, n=30, p=80, seed=0, **options):
    x, outcomes = noise(n, p, seed)
    used = ["time", "event"] if family == "cox" else [RESPONSES[family]]
    return model(family, ".", x.join(outcomes[used]), **options)


def model(family, right, data, **options):
    if family == "anova":
        return pf.anova(f"y ~ {right}", data, **options)
    formula = f"{RESPONSES[family]} ~ {right}"
    if family == "cox":
        return pf.cox(formula, data, **options)
    return pf.glm(formula, data, family=family, **options)


def partial_loglike(eta, data, weights=None, efron=True):
    """From the definition, one event time at a time."""
    w, total = np.ones(len(data)) if weights is None else weights, 0.0
    start, stratum = data.get("start", -np.inf), data.get("stratum", data["event"] * 0)
    for s, t in set(zip(stratum[data["event"] == 1], data["time"][data["event"] == 1])):
        risk = ((stratum == s) & (data["time"] >= t) & (start < t)).to_numpy()
        dead = risk & ((data["time"] == t) & (data["event"] == 1)).to_numpy()
        shares = np.arange(dead.sum()) / dead.sum() * efron
        sums = w[risk] @ np.exp(eta[risk]) - shares * (w[dead] @ np.exp(eta[dead]))
        total += w[dead] @ eta[dead] - w[dead].mean() * np.log(sums).sum()
    return total


def mean_loss(family, eta, data, w, theta=None):
    """A cvxpy expression. Cox has Breslow's ties, and Tweedie the power 1.5."""
    if family == "cox":
        events = data["event"].to_numpy() * w
        risks = (
            events[data["time"] == t].sum()
            * cp.log_sum_exp((eta + np.log(w))[np.flatnonzero(data["time"] >= t)])
            for t in data["time"][data["event"] == 1].unique()
        )
        return (sum(risks) - events @ eta) / w.sum()
    y = data[RESPONSES[family]].to_numpy()
    by_row = {
        "gaussian": lambda: cp.square(y - eta) / 2,
        "binomial": lambda: cp.logistic(eta) - cp.multiply(y, eta),
        "poisson": lambda: cp.exp(eta) - cp.multiply(y, eta),
        "gamma": lambda: cp.multiply(y, cp.exp(-eta)) + eta,
        "negbin": lambda: (
            cp.multiply(y + theta, cp.logistic(eta - np.log(theta))) - cp.multiply(y, eta)
        ),
        "tweedie": lambda: 2 * cp.multiply(y, cp.exp(-eta / 2)) + 2 * cp.exp(eta / 2),
    }
    return w @ by_row[family]() / w.sum()


class Convex:
    """Builds an objective term by term, and solves it with cvxpy."""

    def __init__(self, family, data, w=None):
        self.family, self.data, self.w = (
            family,
            data,
            np.ones(len(data)) if w is None else np.asarray(w),
        )
        self.share = self.w / self.w.sum()
        self.eta = np.zeros(len(data)) + (0 if family == "cox" else cp.Variable())

    def block(self, *names):
        """Adds columns. Returns their coefficients, and the norm |centred X b| / sqrt(n)."""
        x = pd.get_dummies(self.data[list(names)], drop_first=True).to_numpy(float)
        x, b = x - self.share @ x, cp.Variable(x.shape[1])
        self.eta = self.eta + x @ b
        return b, cp.norm(np.linalg.cholesky(x.T @ (self.share[:, None] * x)).T @ b)

    def fused(self, name, ordered=False, pilot=None):
        """Adds a factor. Returns its effects and their penalty."""
        x = pd.get_dummies(self.data[name]).to_numpy(float)
        share, b = self.share @ x, cp.Variable(x.shape[1])
        self.eta = self.eta + x @ b
        pairs = (itertools.pairwise if ordered else lambda r: itertools.combinations(r, 2))(
            range(len(share))
        )
        penalty = sum(
            np.sqrt(share[k] + share[m])
            * cp.abs(b[k] - b[m])
            / (1 if pilot is None else abs(pilot[k] - pilot[m]))
            for k, m in pairs
        )
        return b, penalty / (2 if ordered else len(share) + 1)

    def check(self, penalty, fit, tolerance=1e-3):
        """The linear predictor, which is unique, has to be the fit's."""
        loss = mean_loss(self.family, self.eta, self.data, self.w, getattr(fit, "theta", None))
        cp.Problem(cp.Minimize(loss + penalty)).solve(
            "CLARABEL", tol_gap_abs=1e-10, tol_gap_rel=1e-10
        )
        want = self.eta.value - (self.share @ self.eta.value if self.family == "cox" else 0)
        np.testing.assert_allclose(fit.predict(self.data, "linear"), want, atol=tolerance)


def with_holes(data, names, share=0.2, seed=0):
    """The data with about this share of the values of each named column missing at random."""
    random = np.random.default_rng(seed)
    return data.assign(
        **{name: data[name].mask(random.random(len(data)) < share) for name in names}
    )
