"""Loaders for six classic data sets that R distributes. Each docstring credits the source."""

from importlib.resources import files

import pandas as pd


def _read(name: str) -> pd.DataFrame:
    with files(__package__).joinpath(f"{name}.csv").open("rb") as file:
        return pd.read_csv(file)


def birthwt() -> pd.DataFrame:
    """Load the birth weights of 189 babies, with their mothers' risk factors.

    The data were collected at Baystate Medical Center, Springfield, Massachusetts, in 1986. They
    come from Hosmer and Lemeshow (1989), through R's MASS package (Venables and Ripley 2002).

    Returns
    -------
    DataFrame
        A row for each birth, with these columns:

        - `bwt` is the birth weight in grams, and `low` is 1 if it is under 2500.
        - `age` is the mother's age in years, and `lwt` is her weight in pounds at her last
          menstrual period.
        - `race` is "white", "black" or "other", which MASS codes as 1, 2 and 3.
        - `smoke`, `ht` and `ui` are 1 for smoking in pregnancy, a history of hypertension, and
          uterine irritability.
        - `ptl` counts earlier premature labours.
        - `ftv` counts visits to a physician in the first trimester.

    References
    ----------
    Hosmer, D. W. and Lemeshow, S. (1989). *Applied Logistic Regression*. New York: Wiley.

    Venables, W. N. and Ripley, B. D. (2002). *Modern Applied Statistics with S*, fourth edition.
    New York: Springer.

    Examples
    --------
    >>> import penformula as pf
    >>> pf.datasets.birthwt().shape
    (189, 10)
    """
    return _read("birthwt")


def pbc() -> pd.DataFrame:
    """Load the survival of 418 patients with primary biliary cirrhosis, a liver disease.

    The patients were seen at the Mayo Clinic from 1974 to 1984. The first 312 took part in a
    randomized trial, and the other 106 lack many of the measurements. The data come from Therneau
    and Grambsch (2000), through R's survival package.

    Returns
    -------
    DataFrame
        A row for each patient, with these columns:

        - `time` is the follow-up in days.
        - `status` is 0 (censored), 1 (transplant) or 2 (dead).
        - `trt` is 1 (D-penicillamine) or 2 (placebo), and is missing outside the trial.
        - `age` is in years, and `sex` is "f" or "m".
        - `ascites`, `hepato` (an enlarged liver) and `spiders` (spider angiomas) are 1 if present.
        - `edema` is 0 (none), 0.5 (untreated, or treated with success) or 1 (despite diuretics).
        - `bili` (bilirubin), `chol` (cholesterol), `albumin`, `copper` (in urine), `alk.phos`
          (alkaline phosphatase), `ast` (aspartate aminotransferase), `trig` (triglycerides),
          `platelet` and `protime` (clotting time) are laboratory measurements.
        - `stage` is the histological stage of the disease, from 1 to 4.

    References
    ----------
    Therneau, T. M. and Grambsch, P. M. (2000). *Modeling Survival Data: Extending the Cox Model*.
    New York: Springer.

    Examples
    --------
    >>> import penformula as pf
    >>> pf.datasets.pbc().shape
    (418, 19)
    """
    return _read("pbc")


def chickwts() -> pd.DataFrame:
    """Load the weights of 71 chicks, each reared on one of six feeds.

    The data come from Anonymous (1948), through R's datasets package.

    Returns
    -------
    DataFrame
        A row for each chick, with its `weight` in grams after six weeks, and its `feed`.

    References
    ----------
    Anonymous (1948). *Biometrika* 35, 214.

    Examples
    --------
    >>> import penformula as pf
    >>> pf.datasets.chickwts().shape
    (71, 2)
    """
    return _read("chickwts")


def oats() -> pd.DataFrame:
    """Load the yields of oats in a split-plot experiment.

    Each of six blocks had three whole plots, each sown with one variety. Each whole plot had four
    sub-plots, with different amounts of manure. The data come from Yates (1935), through R's MASS
    package.

    Returns
    -------
    DataFrame
        A row for each sub-plot, with its block `B`, its variety `V`, its manure `N` in
        hundredweight per acre, and its yield `Y` in quarter pounds.

    References
    ----------
    Yates, F. (1935). Complex experiments. *Supplement to the Journal of the Royal Statistical
    Society* 2, 181–247.

    Examples
    --------
    >>> import penformula as pf
    >>> pf.datasets.oats().shape
    (72, 4)
    """
    return _read("oats")


def housing() -> pd.DataFrame:
    """Load a table of 1,681 Copenhagen tenants, by their satisfaction with their housing.

    The data come from Madsen (1976), through R's MASS package (Venables and Ripley 2002).

    Returns
    -------
    DataFrame
        A row for each of the table's 72 cells, with these columns:

        - `Sat` is the satisfaction, and `Infl` the tenant's influence on the management. Both are
          ordered Categoricals: Low, Medium, High.
        - `Type` is the kind of housing, and `Cont` the contact with other tenants: Low or High.
        - `Freq` is the number of tenants in the cell.

    References
    ----------
    Madsen, M. (1976). Statistical analysis of multiple contingency tables: two examples.
    *Scandinavian Journal of Statistics* 3, 97–106.

    Examples
    --------
    >>> import penformula as pf
    >>> print(pf.datasets.housing()["Freq"].sum())
    1681
    """
    grades = pd.CategoricalDtype(["Low", "Medium", "High"], ordered=True)
    kinds = pd.CategoricalDtype(["Tower", "Apartment", "Atrium", "Terrace"])
    contact = pd.CategoricalDtype(["Low", "High"])
    return _read("housing").astype({"Sat": grades, "Infl": grades, "Type": kinds, "Cont": contact})


def infert() -> pd.DataFrame:
    """Load a matched case-control study of infertility after abortion, with 248 women.

    Each of the 83 cases has two controls (one has only one) of the same age, parity and education.
    The data come from Trichopoulos and others (1976), through R's datasets package.

    Returns
    -------
    DataFrame
        A row for each woman, with these columns:

        - `case` is 1 for secondary infertility, and 0 for a control.
        - `spontaneous` and `induced` count earlier abortions of each kind, with 2 for two or more.
        - `age`, `parity` and `education` are the variables that were matched.
        - `stratum` is the matched set, and `pooled.stratum` joins the sets that match each other.

    References
    ----------
    Trichopoulos, D., Handanos, N., Danezis, J., Kalandidi, A. and Kalapothaki, V. (1976). Induced
    abortion and secondary infertility. *British Journal of Obstetrics and Gynaecology* 83, 645–650.

    Examples
    --------
    >>> import penformula as pf
    >>> pf.datasets.infert().shape
    (248, 8)
    """
    return _read("infert")
