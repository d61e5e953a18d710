"""Overwrite an Arrow file that a frame still maps."""

import os
import tempfile
import polars as pl

path = os.path.join(os.environ.get("CRASHRATE_TMP") or tempfile.mkdtemp(), "t.arrow")
pl.DataFrame({"a": list(range(5000))}).write_ipc(path)
mapped = pl.read_ipc(path)
print("rewriting")
mapped.write_ipc(path)
