"""Time ordinal and multinomial models beside R's, and compare the tuned fits' predictions.

The environment variable RSCRIPT names an Rscript that has glmnet, MASS and nnet. The Khan data are
read from the package ISLP, which `pip install --no-deps ISLP` installs without PyTorch.
"""

from functools import partial
from importlib.metadata import distribution
from typing import Any

import numpy as np
import pandas as pd
from designs import in_r, peer_seconds
from measure import measure
from threadpoolctl import threadpool_limits

import penformula as pf

TUNED = (
    "glmnet::cv.glmnet(as.matrix(data[x]), data$y, family = 'multinomial', "
    "type.multinomial = 'grouped')"
)
UNPENALIZED = {
    "ordinal": ("`polr`", "summary(MASS::polr(on('factor(y)'), data, Hess = TRUE))"),
    "multinomial": ("`multinom`", "summary(nnet::multinom(on('factor(y)'), data, trace = FALSE))"),
}
# Prints the accuracy and the deviance in the rows that are marked as `new`, over five seeds.
HELD_OUT = f"""
all <- read.csv(commandArgs(TRUE)[1])
x <- grep("^x", names(all), value = TRUE)
data <- all[all$new == 0, ]
new <- all[all$new == 1, ]
cat(rowMeans(sapply(1:5, function(seed) {{
  set.seed(seed)
  p <- predict({TUNED}, as.matrix(new[x]), s = "lambda.min", type = "response")[, , 1]
  own <- p[cbind(seq_len(nrow(p)), new$y)]
  c(mean(own == apply(p, 1, max)), -2 * mean(log(own)))
}})))
"""


def khan(part: str) -> pd.DataFrame:
    """Read the training or the test samples of Khan and others (2001), in classes 1 to 4."""
    folder = distribution("ISLP").locate_file("ISLP/data")
    x, y = (pd.read_csv(f"{folder}/Khan_{side}{part}.csv").to_numpy() for side in "xy")
    return pd.DataFrame(x).add_prefix("x").assign(y=y[:, 0])


def simulated(family: str, rows: int, columns: int, seed: int = 0) -> pd.DataFrame:
    """Draw classes 1 to 5 and correlated columns, of which up to 20 have effects."""
    slopes = 0.4 * np.random.default_rng(99).normal(size=(min(columns, 20), 5))
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, columns)) + 0.5 * random.normal(size=(rows, 1))
    eta = x[:, : len(slopes)] @ slopes
    if family == "ordinal":
        y = np.digitize(eta[:, 0] + random.logistic(size=rows), [-2, -0.6, 0.6, 2])
    else:
        y = np.argmax(eta + random.gumbel(size=eta.shape), axis=1)
    return pd.DataFrame(x).add_prefix("x").assign(y=y + 1)


def tuned(family: str, data: pd.DataFrame, seed: int = 0) -> Any:
    return pf.glm("y ~ .", data, family=family).fit(repeats=1, seed=seed)


def unpenalized(family: str, data: pd.DataFrame) -> Any:
    return pf.glm("y ~ .", data, family=family).fit_unpenalized().table()


def held_out(data: pd.DataFrame, new: pd.DataFrame) -> str:
    """Return our accuracy and deviance in new rows, each beside cv.glmnet's, over five seeds."""
    scores = [tuned("multinomial", data, seed).validate(data=new)["estimate"] for seed in range(5)]
    ours = pd.DataFrame(scores).mean()[["accuracy", "deviance"]]
    theirs = in_r(HELD_OUT, pd.concat([data.assign(new=0), new.assign(new=1)])).split()
    return " | ".join(f"{own:.3f} ({float(other):.3f})" for own, other in zip(ours, theirs))


def report(name: str, job: Any, data: pd.DataFrame, peer: str = "", call: str = "") -> None:
    seconds = measure(partial(job, data))[1]
    theirs = peer_seconds(data, call) if peer else np.nan
    figures = f"{peer} | {theirs:.3g} | {theirs / seconds:.1f}" if peer else "| |"
    size = f"{len(data):,} × {data.shape[1] - 1:,}"
    print(f"| {name} | {size} | {seconds:.3g} | {figures} |", flush=True)


if __name__ == "__main__":
    threadpool_limits(1)
    draw = partial(simulated, "multinomial")
    tables = {
        "Khan": (khan("train"), khan("test")),
        "simulated": (draw(5_000, 200), draw(20_000, 200, seed=1)),
    }
    print("| Fit | Rows × predictors | Seconds | Peer | Its seconds | Ratio |")
    print("|---|--:|--:|---|--:|--:|")
    for name, (data, _) in tables.items():
        job = partial(tuned, "multinomial")
        report(f"tuned multinomial, {name}", job, data, "`cv.glmnet`", TUNED)
    for size in [(100, 2_000), (5_000, 200)]:
        report("tuned ordinal", partial(tuned, "ordinal"), simulated("ordinal", *size))
    for family, peer in UNPENALIZED.items():
        for size in [(500, 5), (10_000, 20)]:
            job = partial(unpenalized, family)
            report(f"unpenalized {family}", job, simulated(family, *size), *peer)
    print("\n| New rows | Accuracy | Deviance |")
    print("|---|--:|--:|")
    for name, (data, new) in tables.items():
        print(f"| {name} | {held_out(data, new)} |", flush=True)
