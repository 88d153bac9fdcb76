"""One error for all the columns at fault, with code that mends them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pandas as pd

from ..arrays import Mask
from ..errors import DataError
from .frames import is_polars
from .table import Table

_MOST_LISTED = 40  # reasons; the code mends every column


class Rewrite(NamedTuple):
    """A new value for a column. In `code`, {column} stands for the old one."""

    code: str
    remark: str


@dataclass
class Faults:
    """What is wrong with a table, and the changes that would put it right."""

    table: Table
    reasons: list[str] = field(default_factory=list)
    rewrites: dict[Rewrite, list[str]] = field(default_factory=dict)
    gaps: dict[str, Mask] = field(default_factory=dict)  # rows that a rewrite makes missing
    dropped: list[str] = field(default_factory=list)  # columns
    required: list[str] = field(default_factory=list)  # columns in which a gap drops the row

    def rewrite(self, name: str, code: str, remark: str) -> None:
        self.rewrites.setdefault(Rewrite(code, remark), []).append(name)

    def _labels(self, names: list[str]) -> list[Any]:
        """As the user's frame has them: perhaps numbers, or with outer spaces."""
        return self.table.frame.columns[[self.table.place(name) for name in names]].tolist()

    def _code(self, frame: str) -> list[str]:
        lines = []
        for (code, remark), names in self.rewrites.items():
            labels = self._labels([name for name in names if name not in self.dropped])
            if len(labels) == 1:
                column = f"{frame}[{labels[0]!r}]"
                lines.append(f"{column} = {code.replace('{column}', column, 1)}  # {remark}")
            elif labels:
                column = f"{frame}[column]"
                lines.append(f"for column in {labels!r}:  # {remark}")
                lines.append(f"    {column} = {code.replace('{column}', column, 1)}")
        if self.dropped:
            lines.append(f"{frame} = {frame}.drop(columns={self._labels(self.dropped)!r})")
        if self.required:
            lines.append(f"{frame} = {frame}.dropna(subset={self._labels(self.required)!r})")
        return lines

    def error(self, data: Any, scope: Mapping[str, Any]) -> DataError:
        """`scope` holds the caller's variables, and so the name that the cure has to use."""
        message = self.reasons[0]
        if len(self.reasons) > 1:
            lines = [f"- {reason}" for reason in self.reasons[:_MOST_LISTED]]
            if len(self.reasons) > _MOST_LISTED:
                lines.append(f"- and {len(self.reasons) - _MOST_LISTED:,} more.")
            message = "\n".join([f"The data has {len(self.reasons):,} faults.", *lines])
        names = [name for name, value in scope.items() if value is data and name[:1] != "_"]
        frame = names[0] if names else "data"
        code = self._code(frame)
        if not code:
            return DataError(message)
        if is_polars(data):
            code.insert(0, f"{frame} = pd.DataFrame({frame}.to_dict(as_series=False))")
        elif isinstance(data, Mapping):
            code.insert(0, f"{frame} = pd.DataFrame({frame})")
        elif not isinstance(data, pd.DataFrame):
            code.insert(0, f"{frame} = {frame}.to_pandas()")
        if scope.get("pd") is not pd and any("pd." in line for line in code):
            code.insert(0, "import pandas as pd")
        lead = "To mend the data," if names else "To mend the data, call it `data`. Then"
        return DataError("\n".join([message, f"{lead} run:", "", *code]))
