"""Turns a script or a notebook, with its settings and local modules, into one text of Python."""

from __future__ import annotations

import ast
import json
import os
import re
import tokenize
from typing import Sequence

from python_source import Edit, Source

# A notebook is reduced as a script in which these mark a cell, and what only IPython reads.
CELL_MARK = "# %% crashrate: a cell"
MAY_RAISE = " that may raise"
MAGIC = "__magic__"


def read(file: str) -> str:
    with tokenize.open(file) as stream:
        text = stream.read().rstrip("\n") + "\n"
    # It is written as UTF-8 from here on, so a line that names another encoding would change its strings.
    return (
        text
        if "utf-8" in stream.encoding
        else re.sub(r"coding[:=]\s*[-\w.]+", "coding: utf-8", text, count=1)
    )


def cell_as_python(cell: str) -> str:
    with_calls = re.sub(r"(?m)^( *)([%!].*)", lambda line: f"{line[1]}{MAGIC}({line[2]!r})", cell)
    for text in [] if cell.lstrip().startswith("%%") else [cell, with_calls]:
        try:
            ast.parse(text)
        except SyntaxError:
            continue
        return text
    return f"{MAGIC}({cell!r})"


def from_cells(cells: list[str], may_raise: list[int]) -> str:
    return "".join(
        f"{CELL_MARK}{MAY_RAISE * (place in may_raise)}\n{cell_as_python(cell)}\n"
        for place, cell in enumerate(cells)
    )


def magics(source: Source) -> list[ast.Expr]:
    calls = (node for node in source.statements() if isinstance(node, ast.Expr))
    return [call for call in calls if source.of(call).startswith(MAGIC.encode() + b"(")]


def to_cells(text: str) -> tuple[list[str], list[int]]:
    """The cells, and the places of those that may raise."""
    source = Source(text.encode())
    edits = [
        source.replace(call, ast.literal_eval(source.of(call).decode()[len(MAGIC) :]).encode())
        for call in magics(source)
    ]
    parts = [part.partition("\n") for part in ("\n" + source.edited(edits).decode()).split(CELL_MARK)]
    cells = [(mark, code.strip("\n")) for mark, _, code in parts if code.strip()]
    return [code for _, code in cells], [place for place, (mark, _) in enumerate(cells) if mark]


def without_cells(text: str) -> str:
    source = Source(text.encode())
    return re.sub(CELL_MARK + ".*\n", "", source.edited(source.without_statements(magics(source))).decode())


def expression(text: str) -> str:
    """A trial's number, seed and folder come from its variables, and have a value without crashrate too."""
    parts = []
    for index, part in enumerate(re.split(r"(?<![${])\{(trial|seed|tmp)\}", text)):
        if index % 2:
            parts.append(f'os.environ.get("CRASHRATE_{part.upper()}", "{"." if part == "tmp" else 1}")')
        elif part or not text:
            parts.append(json.dumps(re.sub(r"\{(\{(trial|seed|tmp)\})\}", r"\1", part), ensure_ascii=False))
    return " + ".join(parts)


def with_settings(
    text: str,
    env: dict[str, str] | None = None,
    arguments: Sequence[str] = (),
    preload: Sequence[str] = (),
    imports: Sequence[str] = (),
    path: Sequence[str] = (),
) -> str:
    """Writes into the script what crashrate would have given it."""
    lines = []
    for name, value in (env or {}).items():
        key, setting = expression(name), expression(value)
        # These are read as a process starts.
        if name.startswith(("LD_", "MALLOC_", "GLIBC_", "PYTHON")):
            again = (
                f"os.execve(sys.executable, [sys.executable, *sys.argv], {{**os.environ, {key}: {setting}}})"
            )
            lines += [f"if os.environ.get({key}) != {setting}:", "    " + again]
        else:
            lines.append(f"os.environ[{key}] = {setting}")
    lines += [f"sys.argv[1:] = [{', '.join(map(expression, arguments))}]"] if arguments else []
    # After the script's own folder, which has copies of those modules while it is being checked.
    lines += [f"sys.path.insert(1, {expression(folder)})" for folder in path]
    lines += [f"ctypes.CDLL({expression(library)})" for library in preload]
    needed = Source("\n".join(lines).encode()).undefined()
    lines = [f"import {name}" for name in sorted(needed)] + lines + [f"import {name}" for name in imports]

    source = Source(text.encode())
    futures = [node for node in source.tree.body if getattr(node, "module", "") == "__future__"]
    place = source.line_starts[futures[-1].end_lineno or 0] if futures else 0
    return source.edited([(place, place, "".join(line + "\n" for line in lines).encode())]).decode()


class Inliner:
    """Puts each local module's code before its first import, with all names in one scope.

    That changes the program if two modules use the same name, so the result is only a candidate.
    """

    def __init__(self, folders: list[str], files: list[str]) -> None:
        self.folders = folders
        self.files = set(files)
        self.seen: set[str] = set()
        self.futures: set[bytes] = set()

    def file_of(self, module: str) -> str | None:
        stems = [os.path.join(folder, *module.split(".")) for folder in self.folders]
        return next(
            (file for stem in stems for file in (f"{stem}/__init__.py", f"{stem}.py") if file in self.files),
            None,
        )

    def is_local(self, module: str) -> bool:
        folders = [os.path.join(folder, *module.split("."), "") for folder in self.folders]
        return bool(self.file_of(module)) or any(file.startswith(tuple(folders)) for file in self.files)

    def code_of(self, module: str) -> bytes:
        """With that of its packages, unless it has been given already."""
        package, file = module.rpartition(".")[0], self.file_of(module)
        code = self.code_of(package) if package else b""
        if not file or module in self.seen:
            return code
        self.seen.add(module)
        return code + self.inline(read(file), module if file.endswith("/__init__.py") else package)

    def take_import(
        self, node: ast.Import | ast.ImportFrom, package: str, names: set[str]
    ) -> tuple[bytes, list[str]] | None:
        """The code that it loads and what stays of it, if it is local. `names` gets those of its modules."""
        code, rest = b"", []
        if isinstance(node, ast.Import):
            for alias in node.names:
                if self.is_local(alias.name):
                    code += self.code_of(alias.name)
                    names.add(alias.asname or alias.name)
                else:
                    rest.append(f"import {alias.name}" + (f" as {alias.asname}" if alias.asname else ""))
            return (code, rest) if len(rest) < len(node.names) else None
        base = package.rsplit(".", node.level - 1)[0] if node.level else ""
        module = ".".join(filter(None, [base, node.module]))
        if not module or not self.is_local(module):
            return None
        code = self.code_of(module)
        for alias in node.names:
            if self.is_local(f"{module}.{alias.name}"):
                code += self.code_of(f"{module}.{alias.name}")
                names.add(alias.asname or alias.name)
            elif alias.asname:
                rest.append(f"{alias.asname} = {alias.name}")
        return code, rest

    def inline(self, text: str, package: str | None = None) -> bytes:
        """`package` is None for the script itself."""
        source = Source(text.encode())
        edits: list[Edit] = []
        gone: list[ast.stmt] = []
        modules: set[str] = set()
        for node in source.statements():
            if getattr(node, "module", "") == "__future__":
                self.futures.add(source.of(node) + b"\n")
                gone.append(node)
            elif isinstance(node, ast.If) and package is not None and b"__main__" in source.of(node.test):
                gone.append(node)
            elif isinstance(node, (ast.Import, ast.ImportFrom)):
                taken = self.take_import(node, package or "", modules)
                if taken is None:
                    continue
                place = source.line_start([node, *source.holders(node)][-1])
                edits.append((place, place, taken[0]))
                if taken[1]:
                    edits.append(source.replace(node, "; ".join(taken[1]).encode()))
                else:
                    gone.append(node)
        for use in ast.walk(source.tree):
            if isinstance(use, ast.Attribute) and source.of(use.value).decode() in modules:
                edits.append(source.replace(use, use.attr.encode()))
        code = source.edited(edits + source.without_statements(gone))
        return b"".join(sorted(self.futures)) + code if package is None else code
