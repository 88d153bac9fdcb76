"""Writing and reading a saved model's file, with its format version and checksum."""

import errno
import hashlib
import json
import os
import shutil
import uuid
from pathlib import Path
from typing import Any

from .. import version
from ..errors import DataError, FileError
from .model import Saved, decode_model, encode_model
from .privacy import FEWEST_IN_LEVEL, FEWEST_IN_STRATUM
from .upgrade import from_version_1

FORMAT = "penformula model"
VERSION = 2

_MOST_NAMED = 10  # the most small levels and strata that an error message names
_WIDTH = 100  # a list or object stays on one line if it fits in this many characters


def _checksum(model: Any) -> str:
    return hashlib.sha256(json.dumps(model, sort_keys=True).encode()).hexdigest()


def _readable(value: Any, indent: str = "") -> str:
    """Return JSON with an entry on each line, but with short values and flat lists unbroken."""
    flat = json.dumps(value, ensure_ascii=False, allow_nan=False)
    is_nested = isinstance(value, list) and any(isinstance(item, list | dict) for item in value)
    if len(indent + flat) <= _WIDTH or not (is_nested or isinstance(value, dict)):
        return flat
    inner = indent + " "
    if isinstance(value, dict):
        lines = [
            f"{inner}{_readable(key)}: {_readable(item, inner)}" for key, item in value.items()
        ]
    else:
        lines = [inner + _readable(item, inner) for item in value]
    return "\n".join([flat[0], ",\n".join(lines), indent + flat[-1]])


def _refuse_small_cells(saved: Saved) -> None:
    """Raise a DataError that names any levels or strata small enough to identify a person."""
    if cells := saved.small_cells:
        more = f", and {len(cells) - _MOST_NAMED:,} more" if len(cells) > _MOST_NAMED else ""
        raise DataError(
            "The file could tell of one person, since it would hold levels of under "
            f"{FEWEST_IN_LEVEL} rows or strata of under {FEWEST_IN_STRATUM}: "
            f"{', '.join(cells[:_MOST_NAMED])}{more}. Merge them, or if you have checked that they "
            "may be shared, pass small_cells=True."
        )


def write(saved: Saved, path: str | os.PathLike[str], small_cells: bool) -> None:
    """Write a model to `path` atomically, so that a failure leaves any existing file intact.

    Unless `small_cells` is True, a model with a very small level or stratum is refused.
    """
    model = encode_model(saved)
    if not small_cells:
        _refuse_small_cells(saved)
    head = {"format": FORMAT, "version": VERSION, "penformula": version.VERSION}
    text = _readable(head | {"sha256": _checksum(model), "model": model}) + "\n"
    target = Path(path).expanduser().resolve()
    # Replacing a file needs only permission on its folder, so the file's own is checked here.
    if target.exists() and not (os.access(target, os.W_OK) and target.stat().st_mode & 0o222):
        raise PermissionError(errno.EACCES, "The file is read-only", os.fspath(path))
    beside = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with beside.open("x", encoding="utf-8") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, beside)
        beside.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from error
    finally:
        beside.unlink(missing_ok=True)


def _check_head(whole: Any, name: str) -> None:
    """Raise a FileError unless the parsed file has a known format and version, and its checksum."""
    if not isinstance(whole, dict) or whole.get("format") != FORMAT:
        raise FileError(f"{name} is not a model that penformula saved.")
    found = whole.get("version")
    if isinstance(found, int) and found > VERSION:
        raise FileError(
            f"{name} has format version {found}, from a later penformula. This one reads up to "
            f"version {VERSION}: upgrade it."
        )
    if found not in (1, VERSION) or whole.get("sha256") != _checksum(whole.get("model")):
        raise FileError(f"{name} is damaged, or has been edited: its checksum does not match.")


def read(path: str | os.PathLike[str]) -> Saved:
    """Return the model in a file of any supported version. Faulty contents raise a FileError."""
    name = repr(os.fspath(path))
    content = Path(path).expanduser().read_bytes()
    try:
        whole = json.loads(content, parse_constant=int)  # int raises on NaN and Infinity
        _check_head(whole, name)
        model = whole["model"]
        return decode_model(from_version_1(model) if whole["version"] == 1 else model)
    except FileError:
        raise
    except Exception as error:  # the file is untrusted, so decoding it may raise any exception
        raise FileError(f"{name} is damaged, or is not a saved model: {error}.") from error
