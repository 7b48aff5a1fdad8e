"""The code of the README and the manual runs, from the top of each page to the bottom."""

import inspect
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
from markdown_it import MarkdownIt

import pymc_bnp as bnp

ROOT = Path(__file__).parents[1]


def python_blocks(page):
    """Pad each block, so that a traceback gives the page's own line numbers."""
    return [
        "\n" * (token.map[0] + 1) + token.content
        for token in MarkdownIt().parse(page.read_text(encoding="utf-8"))
        if token.type == "fence" and token.info == "python"
    ]


PAGES = list(filter(python_blocks, [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]))


@pytest.mark.manual
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page_runs(page, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    request.addfinalizer(lambda: plt.close("all"))
    namespace = {"__name__": "__main__"}
    for block in python_blocks(page):
        exec(compile(block, page, "exec"), namespace)


@pytest.mark.manual
def test_api_reference_lists_every_top_level_name():
    listed = set((ROOT / "docs" / "api.md").read_text(encoding="utf-8").split())
    public = {name for name in bnp.__all__ if not inspect.ismodule(getattr(bnp, name))}
    assert public - listed == set()
