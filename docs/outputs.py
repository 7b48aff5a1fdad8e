"""A Sphinx extension that shows, under each block of Python, what it printed and drew.

tests/test_pages.py runs the blocks and saves their output, so nothing runs twice.
"""

import re
import zlib
from itertools import count
from pathlib import Path

DOCS = Path(__file__).parent
BLOCK = re.compile(r"^```python\n(.*?)^```\n", re.DOTALL | re.MULTILINE)


def page_folder(page):
    return DOCS / "_outputs" / page


def block_stem(number, code):
    """The checksum keeps an edited block from showing the output of its old code."""
    return f"{number:02}-{zlib.crc32(code.encode()):08x}"


def add_outputs(app, page, source):
    folder, numbers = page_folder(page), count()

    def with_output(block):
        stem = block_stem(next(numbers), block[1])
        if not (text := folder / f"{stem}.txt").exists():
            raise FileNotFoundError(f"Run the code of {page}.md first: pytest -m manual -k {page}")
        app.env.note_dependency(text)
        parts = [block[0]]
        if printed := text.read_text(encoding="utf-8").rstrip():
            parts.append(f"```{{code-block}} text\n:class: output\n\n{printed}\n```\n")
        for image in sorted(folder.glob(f"{stem}-*.png")):
            parts.append(f"![The plot that this code draws](_outputs/{page}/{image.name})\n")
        return "\n".join(parts)

    if (DOCS / f"{page}.md").exists():
        source[0] = BLOCK.sub(with_output, source[0])


def setup(app):
    app.connect("source-read", add_outputs)
    return {"parallel_read_safe": True}
