"""Reads a Parquet file through a Python file object, as the script's last statement."""

import pyarrow
import pyarrow.parquet

pyarrow.parquet.write_table(pyarrow.table({"x": list(range(1000))}), "table.parquet")
with open("table.parquet", "rb") as file:
    pyarrow.parquet.read_table(file)
