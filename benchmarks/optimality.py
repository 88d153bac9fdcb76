"""The optimality conditions, in plain numpy and with no code from the package or any peer."""

import numpy as np


def whiten(x: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Centred columns, orthonormal within groups; and by group, the map from coefficients on x."""
    groups = (x - x.mean(axis=0)).T.reshape(-1, size, len(x))
    roots = np.linalg.cholesky(groups @ groups.transpose(0, 2, 1) / len(x))
    return np.linalg.solve(roots, groups).reshape(-1, len(x)).T, roots.transpose(0, 2, 1)


def _residual(family: str, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
    """The loss's gradient in eta, at the best intercept. Cox has Breslow's ties."""
    if family == "cox":
        order = np.argsort(y[:, 0])
        time, event = y[order].T  # sums are kept as logs: near saturation eta spans hundreds
        at_risk = np.logaddexp.accumulate(eta[order][::-1])[::-1][np.searchsorted(time, time)]
        hazard = np.logaddexp.accumulate(np.where(event > 0, -at_risk, -np.inf))
        return np.exp(eta + hazard[np.searchsorted(time, y[:, 0], "right") - 1]) - y[:, 1]
    if family == "gaussian":
        return eta - y[:, 0] + y.mean()
    for _ in range(30):
        mean = (1 + np.tanh(eta / 2)) / 2
        eta = eta - np.clip((mean - y[:, 0]).sum() / (mean * (1 - mean)).sum(), -1, 1)
    return mean - y[:, 0]


def worst_violation(
    z: np.ndarray,
    y: np.ndarray,
    family: str,
    size: int,
    gamma: float,
    lams: np.ndarray,
    path: np.ndarray,
) -> float:
    """The largest distance from a group's gradient to its subdifferential, over lam."""
    worst = 0.0
    for lam, b in zip(lams, path):
        gradient = (_residual(family, y, z @ b) @ z / len(z)).reshape(-1, size)
        b = b.reshape(-1, size)
        norm = np.linalg.norm(b, axis=1)
        slope = np.maximum(lam * np.sqrt(size) - norm / gamma, 0)
        pull = (slope / np.where(norm > 0, norm, 1))[:, None] * b
        distance = np.linalg.norm(gradient + pull, axis=1) - slope * (norm == 0)
        worst = np.maximum(worst, distance.max() / lam)
    return worst
