"""The polynomial exp and log1p against numpy's."""

import numba
import numpy as np

from penformula.solver.losses.series import exp, log1p


@numba.njit
def both(x):
    return [exp(value) for value in x], [log1p(value) for value in x]


def test_exp_is_as_exact_as_its_argument():
    x = np.append(np.linspace(-707, 709.7, 20_001), np.linspace(-1, 1, 2001))
    assert (np.abs(both(x)[0] / np.exp(x) - 1) < 5e-16 + 1.2e-16 * np.abs(x)).all()


def test_exp_beyond_the_range_of_floats():
    got = both(np.array([-np.inf, -1e300, -750, 0, 710, 1e4, 1e300, np.nan]))[0]
    np.testing.assert_array_equal(got, [0, 0, 0, 1, np.inf, np.inf, np.inf, np.nan])


def test_log1p():
    x = np.append(np.linspace(0, 1, 2001), np.geomspace(1e-300, 1, 2001))
    np.testing.assert_allclose(both(x)[1], np.log1p(x), rtol=1e-15)
