"""The manual's examples run, and print what the manual shows."""

import doctest
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page):
    text = page.read_text(encoding="utf-8")
    examples = "\n".join(re.findall(r"```pycon\n(.*?)```", text, re.DOTALL))
    test = doctest.DocTestParser().get_doctest(examples, {}, page.name, str(page), 0)
    assert not doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(test).failed
    assert all((page.parent / link).exists() for link in re.findall(r"\]\(([\w./-]+)[)#]", text))


@pytest.mark.parametrize(
    ("script", "options", "word"),
    [
        ("quickstart", "", "Collapsing ANOVA"),
        ("collapsing_study", "--repeats 1 --figures .", "ebic"),
        ("misgrouping_study", "--repeats 1 --jobs 1 --figures .", "no groups"),
        ("cox_study", "--repeats 1 --figures .", "stepwise"),
        ("inference_study", "--repeats 1 --jobs 1", "infer()"),
        ("figures", "--figures .", ".png"),
    ],
)
def test_script(script, options, word, tmp_path):
    command = [sys.executable, ROOT / "docs" / "examples" / f"{script}.py", *options.split()]
    assert (
        word
        in subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    )
