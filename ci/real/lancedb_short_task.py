"""A short task lists the tables of a local database, and ends."""

import os
import tempfile

import lancedb

database = lancedb.connect(os.environ.get("CRASHRATE_TMP") or tempfile.mkdtemp())
print(database.table_names())
