"""The compact letter display: levels share a letter exactly when no test tells them apart."""

from string import ascii_lowercase

import numpy as np

from ..arrays import Floats, Mask


def _letter(k: int) -> str:
    """Return the k-th letter, counting from 0: a to z, then a2, b2 and so on."""
    lap, place = divmod(k, len(ascii_lowercase))
    return ascii_lowercase[place] + (str(lap + 1) if lap else "")


def compact_letters(means: Floats, alike: Mask) -> list[str]:
    """Return each level's letters. The level with the lowest mean has the letter a.

    `alike` is levels by levels, and is True on the diagonal and for pairs that do not differ. Each
    letter is a maximal clique of that graph, and cliques are added greedily until all pairs are
    covered.
    """
    order = np.argsort(means, kind="stable")
    alike = alike[np.ix_(order, order)]
    uncovered = alike.copy()
    groups = []
    for first in range(len(order)):
        while uncovered[first].any():
            candidates = alike[first] & alike[np.argmax(uncovered[first])]
            for level in np.roll(np.arange(len(order)), -first):
                if candidates[level]:
                    candidates &= alike[level]
            uncovered[np.ix_(candidates, candidates)] = False
            groups.append(candidates)
    letters = ["".join(map(_letter, np.flatnonzero(own).tolist())) for own in np.transpose(groups)]
    return [letters[rank] for rank in np.argsort(order)]
