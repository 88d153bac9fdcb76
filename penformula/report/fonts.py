"""The search for installed fonts with characters that matplotlib's default lacks, as in Chinese."""

from __future__ import annotations

from contextlib import suppress
from functools import cache
from typing import Any


def _plainest_first(font: Any) -> tuple[bool, bool, bool, str]:
    """Return a sort key that puts upright, regular, sans-serif fonts first."""
    return font.style != "normal", font.weight != 400, "Sans" not in font.name, font.name


@cache
def _installed() -> dict[str, str]:
    """Return a font file for each family, including fonts that matplotlib's cached list lacks."""
    from matplotlib.font_manager import findSystemFonts, fontManager

    known = {font.fname for font in fontManager.ttflist}
    for path in sorted(set(findSystemFonts()) - known):
        with suppress(OSError, RuntimeError, NotImplementedError):  # bitmap fonts cannot load
            fontManager.addfont(path)
    files: dict[str, str] = {}
    for font in sorted(fontManager.ttflist, key=_plainest_first):
        if not font.name.startswith("Last Resort"):  # this font draws every character as a box
            files.setdefault(font.name, font.fname)
    return files


def _has(path: str, character: str) -> bool:
    """Return whether the font file at `path` has a glyph for the character."""
    from matplotlib.font_manager import get_font

    try:
        return bool(get_font(path).get_char_index(ord(character)))
    except (OSError, RuntimeError):  # the font was removed after matplotlib listed it
        return False


def fonts_for(text: str) -> list[str]:
    """Return matplotlib's configured font families, followed by any others that `text` needs."""
    from matplotlib import rcParams
    from matplotlib.font_manager import FontProperties, findfont

    families = list(rcParams["font.family"])
    paths: list[str] = [findfont(FontProperties())]
    for character in sorted({character for character in text if not character.isascii()}):
        if not any(_has(path, character) for path in paths):
            found = next((item for item in _installed().items() if _has(item[1], character)), None)
            if found:
                families.append(found[0])
                paths.append(found[1])
    return families
