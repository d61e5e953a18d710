"""Usage: python3 reduce_script.py FOLDER

Answers the questions of `crashrate reduce` in JSON. At each line of its input it reads the folder's file
`request`, writes `reply`, and prints a NUL. It runs none of the user's code.
"""

from __future__ import annotations

import contextlib
import sys
import warnings
from typing import Any, Callable

import script_forms
import script_values
from answering import answer_requests
from python_source import Source
from script_edits import count_units, smaller


def written_out(file: str, cells: tuple[list[str], list[int]] | None, settings: dict[str, Any]) -> str:
    text = script_forms.read(file) if cells is None else script_forms.from_cells(*cells)
    return script_forms.with_settings(text, **settings)


def as_one_file(text: str, folders: list[str], files: list[str]) -> str | None:
    """None if it imports no local module."""
    inliner = script_forms.Inliner(folders, files)
    with contextlib.suppress(SyntaxError):
        whole = Source(inliner.inline(text))
        return whole.text.decode() if inliner.seen else None
    return None


def main() -> None:
    if sys.version_info < (3, 8):  # noqa: UP036
        sys.exit("it needs Python 3.8 or later in the environment")
    warnings.simplefilter("ignore")
    answers: list[Callable[..., Any]] = [
        written_out,
        as_one_file,
        count_units,
        smaller,
        script_forms.with_settings,
        script_forms.to_cells,
        script_forms.without_cells,
        script_values.with_probes,
        script_values.with_values,
    ]
    answer_requests(answers)


if __name__ == "__main__":
    main()
