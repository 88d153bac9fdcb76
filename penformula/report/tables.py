"""A Summary: titled tables with notes."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass

import pandas as pd

from . import formats
from .cells import Grid

Section = tuple[str, pd.DataFrame]  # a caption and its table


@dataclass(frozen=True, repr=False)
class Summary:
    """Prints in a terminal, and renders in a notebook.

    Attributes
    ----------
    title : str
    tables : list of DataFrame
        Not rounded.
    notes : list of str
    """

    title: str
    sections: list[Section]
    notes: list[str]

    @property
    def tables(self) -> list[pd.DataFrame]:
        """The sections' tables, without their captions."""
        return [table for _, table in self.sections]

    def _grids(self) -> formats.Sections:
        return [(caption, Grid.of(table)) for caption, table in self.sections]

    def as_text(self) -> str:
        """The summary as it prints.

        Returns
        -------
        str
        """
        return formats.as_text(self.title, self._grids(), self.notes)

    def as_html(self) -> str:
        """The summary as a fragment of HTML.

        Returns
        -------
        str
        """
        return formats.as_html(self.title, self._grids(), self.notes)

    def as_latex(self) -> str:
        """The summary as plain ``tabular`` environments, which need no package.

        Returns
        -------
        str
        """
        return formats.as_latex(self.title, self._grids(), self.notes)

    def as_csv(self) -> str:
        """The summary as comma-separated values. Numbers are not rounded.

        Returns
        -------
        str
        """
        return formats.as_csv(self.title, self._grids(), self.notes)

    def __repr__(self) -> str:
        return self.as_text()

    def _repr_html_(self) -> str:
        return self.as_html()


class Summarized(ABC):
    """Shows as its summary."""

    @abstractmethod
    def summary(self) -> Summary: ...

    def __repr__(self) -> str:
        return self.summary().as_text()

    def _repr_html_(self) -> str:
        return self.summary().as_html()


def failure_notes(failures: list[str]) -> list[str]:
    if not failures:
        return []
    return [f"{len(failures)} resamples had no fit and are not counted. {failures[0]}"]
