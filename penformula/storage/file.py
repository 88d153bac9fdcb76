"""The file around a saved model: its version, its checksum, and writing it whole or not at all."""

import hashlib
import json
import os
import shutil
import uuid
from pathlib import Path
from typing import Any

from ..errors import FileError
from .model import Saved, decode_model, encode_model

FORMAT = "penformula model"
VERSION = 2

_WIDTH = 100  # of a line, within which a part is not broken up


def _checksum(model: Any) -> str:
    return hashlib.sha256(json.dumps(model, sort_keys=True).encode()).hexdigest()


def _readable(value: Any, indent: str = "") -> str:
    """JSON with a line for each entry, but with a list of numbers or a short part on one line."""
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


def write(saved: Saved, path: str | os.PathLike[str]) -> None:
    model = encode_model(saved)
    whole = {"format": FORMAT, "version": VERSION, "sha256": _checksum(model), "model": model}
    text = _readable(whole) + "\n"
    target = Path(path).resolve()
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


def read(path: str | os.PathLike[str]) -> Saved:
    name = repr(os.fspath(path))
    try:
        whole = json.loads(Path(path).read_bytes())
    except (ValueError, RecursionError) as error:
        raise FileError(f"{name} is damaged, or is not a saved model: {error}.") from error
    if not isinstance(whole, dict) or whole.get("format") != FORMAT:
        raise FileError(f"{name} is not a model that penformula saved.")
    version = whole.get("version")
    if isinstance(version, int) and version > VERSION:
        raise FileError(
            f"{name} has format version {version}, from a later penformula. This one reads up to "
            f"version {VERSION}: upgrade it."
        )
    if version not in (1, VERSION) or whole.get("sha256") != _checksum(whole.get("model")):
        raise FileError(f"{name} is damaged, or has been edited: its checksum does not match.")
    try:
        return decode_model(whole["model"])
    except (
        AttributeError,
        ArithmeticError,
        LookupError,
        RecursionError,
        SyntaxError,
        TypeError,
        ValueError,
    ) as error:
        raise FileError(f"{name} is damaged: {error}.") from error
