"""Write measured tables into the manual."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"


def write_table(page, name, table):
    """Replace what stands between ``<!-- name -->`` and ``<!-- end -->``."""
    text = table.to_markdown(index=False, disable_numparse=True)
    print(text, end="\n\n", flush=True)
    path = DOCS / page
    marked = re.compile(rf"(?<=<!-- {name} -->\n).*?(?=<!-- end -->)", re.DOTALL)
    path.write_text(marked.sub(lambda _: f"\n{text}\n\n", path.read_text(), count=1))
