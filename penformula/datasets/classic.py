"""Classic data sets, as distributed with R. Each docstring gives the credit."""

from importlib.resources import files

import pandas as pd


def _read(name: str) -> pd.DataFrame:
    with files(__package__).joinpath(f"{name}.csv").open("rb") as file:
        return pd.read_csv(file)


def birthwt() -> pd.DataFrame:
    """189 births at Baystate Medical Center, Springfield, Massachusetts, in 1986.

    `bwt` is the birth weight in grams, and `low` marks one under 2500. The rest describe the
    mother: `age`, weight in pounds `lwt`, `race`, `smoke`, earlier premature labours `ptl`,
    hypertension `ht`, uterine irritability `ui`, and first-trimester visits `ftv`.

    From Hosmer and Lemeshow (1989), Applied Logistic Regression, through R's MASS package
    (Venables and Ripley). `race` is spelt out here.

    Returns
    -------
    pandas.DataFrame
        One row for each birth.
    """
    return _read("birthwt")


def pbc() -> pd.DataFrame:
    """418 patients with primary biliary cirrhosis at the Mayo Clinic, 1974 to 1984.

    `time` is in days, and `status` is 0 (censored), 1 (transplant) or 2 (dead). The 106 patients
    outside the randomized trial lack many of the measurements.

    From Therneau and Grambsch (2000), Modeling Survival Data, through R's survival package.

    Returns
    -------
    pandas.DataFrame
        One row for each patient.
    """
    return _read("pbc")


def chickwts() -> pd.DataFrame:
    """The `weight` in grams of 71 chicks after six weeks on one of six kinds of `feed`.

    From Anonymous (1948), Biometrika 35, 214, through R's datasets package.

    Returns
    -------
    pandas.DataFrame
        One row for each chick.
    """
    return _read("chickwts")
