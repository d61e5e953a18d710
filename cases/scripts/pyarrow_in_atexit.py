"""Imports pyarrow for the first time while Python is exiting."""

import atexit


def late_import() -> None:
    import pyarrow

    # Python ignores an exception here and exits 0, so only this line shows that the import worked.
    print("imported pyarrow", pyarrow.__version__, flush=True)


atexit.register(late_import)
