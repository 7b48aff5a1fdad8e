"""The code of the README and the manual runs, from the top of each page to the bottom.

What each block prints and draws is kept for the site, which shows it under the block.
"""

import inspect
import io
import shutil
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
from markdown_it import MarkdownIt

import pymc_bnp as bnp
from docs.outputs import block_stem, page_folder

ROOT = Path(__file__).parents[1]


def python_blocks(page):
    tokens = MarkdownIt().parse(page.read_text(encoding="utf-8"))
    return [token for token in tokens if token.type == "fence" and token.info == "python"]


PAGES = list(filter(python_blocks, [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]))


@pytest.mark.manual
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page_runs(page, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    request.addfinalizer(lambda: plt.close("all"))
    folder = page_folder(page.stem)
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    namespace = {"__name__": "__main__"}
    for number, block in enumerate(python_blocks(page)):
        printed = io.StringIO()
        namespace["print"] = partial(print, file=printed)  # not stdout, which has progress bars
        padding = "\n" * (block.map[0] + 1)  # for a traceback to give the page's own line numbers
        exec(compile(padding + block.content, page, "exec"), namespace)
        stem = block_stem(number, block.content)
        (folder / f"{stem}.txt").write_text(printed.getvalue(), encoding="utf-8")
        for figure in plt.get_fignums():
            plt.figure(figure).savefig(folder / f"{stem}-{figure}.png", bbox_inches="tight")
        plt.close("all")


@pytest.mark.manual
def test_api_reference_lists_every_top_level_name():
    listed = set((ROOT / "docs" / "api.md").read_text(encoding="utf-8").split())
    public = {name for name in bnp.__all__ if not inspect.ismodule(getattr(bnp, name))}
    assert public - listed == set()
