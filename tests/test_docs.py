"""The manual's examples run, and print what the manual shows."""

import doctest
import re
from pathlib import Path

import pytest

import penformula as pf

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # for the files that examples write
    text = page.read_text(encoding="utf-8")
    examples = "\n".join(re.findall(r"```pycon\n(.*?)```", text, re.DOTALL))
    test = doctest.DocTestParser().get_doctest(examples, {}, page.name, str(page), 0)
    assert not doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(test).failed
    assert all((page.parent / link).exists() for link in re.findall(r"\]\(([\w./-]+)[)#]", text))


def test_the_changelog_starts_with_this_version():
    versions = re.findall(r"^## (.*)", (ROOT / "CHANGELOG.md").read_text(encoding="utf-8"), re.M)
    assert versions[0] == pf.__version__


def test_the_reference_lists_every_public_name():
    listed = re.findall(r":: penformula\.(\w+)", (ROOT / "docs" / "api.md").read_text())
    assert set(pf.__all__) - set(listed) == {"__version__"}
