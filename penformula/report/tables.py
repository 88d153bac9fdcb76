"""`Summary`, the report of captioned tables and notes that every kind of result prints as."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass

import pandas as pd

from . import formats
from .cells import Grid

Section = tuple[str, pd.DataFrame]  # a caption and its table


@dataclass(frozen=True, repr=False)
class Summary:
    """A report of tables and notes, which prints as text and renders as HTML in a notebook.

    `Results.summary` returns a Summary, as do the `summary` methods of other results.

    Attributes
    ----------
    title : str
        The heading of the report.
    sections : list of tuple
        The tables in order, each as a pair of its caption and its DataFrame.
    notes : list of str
        The remarks and warnings that follow the tables.
    """

    title: str
    sections: list[Section]
    notes: list[str]

    @property
    def tables(self) -> list[pd.DataFrame]:
        """The DataFrames of `sections`, without their captions.

        Their numbers are not rounded, except in the opening table of a fit's summary, which holds
        formatted text.
        """
        return [table for _, table in self.sections]

    def _grids(self) -> formats.Sections:
        """Return the sections with each table converted to the Grid that the formats draw."""
        return [(caption, Grid.of(table)) for caption, table in self.sections]

    def as_text(self) -> str:
        """Format the summary as plain text.

        Returns
        -------
        str
            The text that ``print`` shows.
        """
        return formats.as_text(self.title, self._grids(), self.notes)

    def as_html(self) -> str:
        """Format the summary as HTML.

        Returns
        -------
        str
            A fragment to place in a page, which is also what a notebook shows.
        """
        return formats.as_html(self.title, self._grids(), self.notes)

    def as_latex(self) -> str:
        """Format the summary as LaTeX.

        Returns
        -------
        str
            Source with plain ``tabular`` environments, which need no LaTeX package.
        """
        return formats.as_latex(self.title, self._grids(), self.notes)

    def as_csv(self) -> str:
        """Format the summary as comma-separated values.

        Returns
        -------
        str
            The title, tables and notes one after another, with the unrounded numbers of `tables`.
        """
        return formats.as_csv(self.title, self._grids(), self.notes)

    def __repr__(self) -> str:
        return self.as_text()

    def _repr_html_(self) -> str:
        return self.as_html()


class Summarized(ABC):
    """A result that prints as its summary, and renders as its summary in a notebook."""

    @abstractmethod
    def summary(self) -> Summary: ...

    def __repr__(self) -> str:
        return self.summary().as_text()

    def _repr_html_(self) -> str:
        return self.summary().as_html()


def failure_notes(failures: list[str]) -> list[str]:
    """Return a note that counts the failed resamples and quotes the first reason, if any failed."""
    if not failures:
        return []
    return [f"{len(failures)} resamples had no fit and are not counted. {failures[0]}"]
