"""Data as users hold them, read into one array of floats."""

from pymc_bnp.tables.frames import as_pandas
from pymc_bnp.tables.table import BOOLEAN, Table, read_table, refuse_other_order

__all__ = ["BOOLEAN", "Table", "as_pandas", "read_table", "refuse_other_order"]
