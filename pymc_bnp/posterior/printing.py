"""Results made of sentences and tables, as a terminal and a notebook show them."""

import html
import shutil
import textwrap
from abc import ABC, abstractmethod

import pandas as pd

LINE_WIDTH = 100
TABLE_WIDTH = 120
"""Where there is no terminal to ask."""


class Printable(ABC):
    """A result that prints its `_parts`."""

    @abstractmethod
    def _parts(self) -> list[str | pd.DataFrame]:
        """Return paragraphs, and tables whose cells are already text."""

    def __repr__(self) -> str:
        return "\n\n".join(map(_as_text, self._parts()))

    def _repr_html_(self) -> str:
        # Without these classes, a notebook would typeset the text between two dollar signs.
        body = "".join(map(_as_html, self._parts()))
        return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'


def _as_text(part: str | pd.DataFrame) -> str:
    width = shutil.get_terminal_size((TABLE_WIDTH, 24)).columns
    if isinstance(part, str):
        return textwrap.fill(part, min(width, LINE_WIDTH), break_on_hyphens=False)
    return "\n".join(line.rstrip(" \\") for line in part.to_string(line_width=width).split("\n"))


def _as_html(part: str | pd.DataFrame) -> str:
    return f"<p>{html.escape(part)}</p>" if isinstance(part, str) else part.to_html(border=0)
