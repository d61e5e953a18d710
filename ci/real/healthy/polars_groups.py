"""A Rust extension groups a table on its own pool of threads."""

import polars as pl

table = pl.DataFrame({"key": [k % 7 for k in range(50_000)], "value": range(50_000)})
for _ in range(5):
    totals = table.lazy().group_by("key").agg(pl.col("value").sum()).collect()
    assert totals["value"].sum() == 50_000 * 49_999 // 2
