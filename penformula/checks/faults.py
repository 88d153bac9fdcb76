"""Collecting the faults in the data, so that one error can report them all.

The error ends with code that repairs the columns, where a repair would lose no information.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from ..data.frames import is_polars
from ..data.table import Table
from ..errors import DataError, listing

_MOST_LISTED = 40  # the most column faults that are explained; further columns are only named


@dataclass
class Faults:
    """The faults found in a table, with the code that would repair some of its columns."""

    table: Table
    reasons: list[str] = field(default_factory=list)  # the text that explains each fault
    # The column that each reason is about. Reasons that concern no single column come last, and
    # have no entry here.
    columns: list[str] = field(default_factory=list)
    # For each piece of repair code, the columns that need it.
    rewrites: dict[str, list[str]] = field(default_factory=dict)

    def add(self, name: str, reason: str, code: str | None = None) -> None:
        """Record a column's fault. In the repair `code`, {column} stands for the old values."""
        self.reasons.append(f"{name!r} {reason}")
        self.columns.append(name)
        if code:
            self.rewrites.setdefault(code, []).append(name)

    def _code(self, frame: str) -> list[str]:
        """Return the lines of Python that make the repairs in the variable named `frame`."""
        lines = []
        for code, names in self.rewrites.items():
            # The code needs the frame's own labels, which may be numbers or have outer spaces.
            labels = self.table.frame.columns[[self.table.place(name) for name in names]].tolist()
            if len(labels) == 1:
                column = f"{frame}[{labels[0]!r}]"
                lines.append(f"{column} = {code.replace('{column}', column, 1)}")
            else:
                column = f"{frame}[column]"
                lines.append(f"for column in {labels!r}:")
                lines.append(f"    {column} = {code.replace('{column}', column, 1)}")
        return lines

    def message(self) -> str:
        """Return the text of the reasons, as a bulleted list if there are several."""
        if len(self.reasons) == 1:
            return self.reasons[0]
        lines = self.reasons
        if rest := self.columns[_MOST_LISTED:]:
            lines = [
                *lines[:_MOST_LISTED],
                f"Also at fault: {listing(rest, 200)}.",
                *lines[len(self.columns) :],
            ]
        return "\n- ".join([f"The data has {len(self.reasons):,} faults.", *lines])

    def error(self, data: Any, scope: Mapping[str, Any]) -> DataError:
        """Return the error that lists the faults, followed by any code that repairs them.

        `data` is the object that the user passed. The code calls it by its name in `scope`, the
        variables of the calling code.
        """
        names = [name for name, value in scope.items() if value is data and name[:1] != "_"]
        frame = names[0] if names else "data"
        code = self._code(frame)
        if not code:
            return DataError(self.message())
        if is_polars(data):
            code.insert(0, f"{frame} = pd.DataFrame({frame}.to_dict(as_series=False))")
        elif isinstance(data, Mapping):
            code.insert(0, f"{frame} = pd.DataFrame({frame})")
        elif not isinstance(data, pd.DataFrame):
            code.insert(0, f"{frame} = {frame}.to_pandas()")
        if scope.get("pd") is not pd and any("pd." in line for line in code):
            code.insert(0, "import pandas as pd")
        columns = listing(name for own in self.rewrites.values() for name in own)
        lead = f"To fix {columns}," if names else f"To fix {columns}, call the table `data`. Then"
        return DataError("\n".join([self.message(), f"{lead} run:", "", *code]))
