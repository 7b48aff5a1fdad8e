"""Write measured tables into the manual."""

import re
from pathlib import Path

import pandas as pd

DOCS = Path(__file__).parents[1] / "docs"
PERFORMANCE = "performance.md"


def write_table(page, name, table):
    """Replace what stands between ``<!-- name -->`` and ``<!-- end -->``."""
    text = table.to_markdown(index=False, disable_numparse=True)
    print(text, end="\n\n", flush=True)
    path = DOCS / page
    marked = re.compile(rf"(?<=<!-- {name} -->\n).*?(?=<!-- end -->)", re.DOTALL)
    path.write_text(marked.sub(lambda _: f"\n{text}\n\n", path.read_text(), count=1))


def figure(value):
    """Round to two significant digits, as runs differ by more than that."""
    return "" if pd.isna(value) else f"{float(f'{value:.2g}'):,g}"


def write_facts(name, facts):
    shown = [
        (fact, value if isinstance(value, str) else figure(value)) for fact, value in facts.items()
    ]
    write_table(PERFORMANCE, name, pd.DataFrame(shown, columns=["Quantity", "Value"]))
