"""A script with the places of its parts, so that they can be cut out and the rest keeps its spelling."""

from __future__ import annotations

import ast
import builtins
import itertools
from typing import Any, Iterable, Iterator, Sequence, Tuple

Edit = Tuple[int, int, bytes]  # A start, an end, and what takes their place.


class Source:
    def __init__(self, text: bytes) -> None:
        # The parser counts columns in bytes of UTF-8, whatever encoding a comment names.
        self.text = text
        self.tree = ast.parse(text.decode())
        self.line_starts = [0, *itertools.accumulate(len(line) + 1 for line in text.split(b"\n"))]
        self.parents = {child: node for node in ast.walk(self.tree) for child in ast.iter_child_nodes(node)}

    def start(self, node: Any) -> int:
        if getattr(node, "decorator_list", None):
            return self.text.rindex(b"@", 0, self.start(node.decorator_list[0]))
        if not hasattr(node, "lineno"):  # A keyword, before Python 3.9.
            return self.text.rindex((node.arg or "**").encode(), 0, self.start(node.value))
        return int(self.line_starts[node.lineno - 1] + node.col_offset)

    def end(self, node: Any) -> int:
        if not hasattr(node, "lineno"):
            return self.end(node.value)
        return int(self.line_starts[node.end_lineno - 1] + node.end_col_offset)

    def of(self, node: ast.AST) -> bytes:
        return self.text[self.start(node) : self.end(node)]

    def replace(self, node: ast.AST, text: bytes) -> Edit:
        return self.start(node), self.end(node), text

    def line_start(self, node: ast.AST) -> int:
        return self.text.rfind(b"\n", 0, self.start(node)) + 1

    def indent(self, node: ast.AST) -> bytes:
        before = self.text[self.line_start(node) : self.start(node)]
        return before[: len(before) - len(before.lstrip())]

    def lines_in_strings(self) -> set[int]:
        """The lines, from 1, that begin inside a string."""
        strings = (node for node in ast.walk(self.tree) if isinstance(node, (ast.Constant, ast.JoinedStr)))
        return {line + 1 for node in strings for line in range(node.lineno, node.end_lineno or 0)}

    def moved(self, body: Sequence[ast.stmt], indent: bytes) -> bytes:
        """The statements, to be put where a line has that indent."""
        first, *rest = self.text[self.start(body[0]) : self.end(body[-1])].split(b"\n")
        old, fixed = self.indent(body[0]), self.lines_in_strings()
        second = self.text.count(b"\n", 0, self.start(body[0])) + 2
        for number, line in enumerate(rest, second):
            first += b"\n" + (
                indent + line[len(old) :] if line.startswith(old) and number not in fixed else line
            )
        return first

    def is_elif(self, node: ast.AST) -> bool:
        return isinstance(node, ast.If) and self.of(node).startswith(b"elif")

    def bodies(self) -> Iterator[list[ast.stmt]]:
        for node in ast.walk(self.tree):
            for field in ("body", "orelse", "finalbody"):
                body = getattr(node, field, None)
                if isinstance(body, list) and body and not self.is_elif(body[0]):
                    yield body

    def statements(self) -> list[ast.stmt]:
        return sorted(itertools.chain(*self.bodies()), key=self.start)

    def holders(self, node: ast.AST) -> Iterator[ast.stmt]:
        """The statements that it is in, the innermost first."""
        while node in self.parents:
            node = self.parents[node]
            if isinstance(node, ast.stmt) and not self.is_elif(node):
                yield node

    def without_items(self, items: Sequence[Any], gone: Iterable[Any]) -> list[Edit]:
        """Cuts items from a list that is parted by commas or semicolons."""
        kept = [item for item in items if item not in gone]
        edits = [
            (self.start(item), self.start(following), b"")
            for item, following in zip(items, items[1:])
            if item not in kept
        ]
        if items[-1] not in kept:
            edits.append((self.end(kept[-1]) if kept else self.start(items[0]), self.end(items[-1]), b""))
        return edits

    def without_statements(self, gone: Iterable[ast.stmt]) -> list[Edit]:
        edits, doomed = [], set(gone)
        for body in self.bodies():
            if doomed.issuperset(body) and body is not self.tree.body:
                edits.append((self.start(body[0]), self.end(body[-1]), b"pass"))
                continue
            lines: list[list[ast.stmt]] = []
            for statement in body:
                if not lines or lines[-1][-1].end_lineno != statement.lineno:
                    lines.append([])
                lines[-1].append(statement)
            for line in lines:
                if doomed.issuperset(line):
                    edits.append((self.line_start(line[0]), self.line_starts[line[-1].end_lineno or 0], b""))
                else:
                    edits += self.without_items(line, doomed)
        return edits

    def edited(self, edits: Iterable[Edit]) -> bytes:
        """An edit that lies within another is left out."""
        text, done = b"", 0
        for start, end, new in sorted(edits, key=lambda edit: (edit[0], edit[0] != edit[1], -edit[1])):
            if start >= done:
                text += self.text[done:start] + new
            done = max(done, end)
        return text + self.text[done:]

    def uses(self) -> list[ast.Name]:
        names = (node for node in ast.walk(self.tree) if isinstance(node, ast.Name))
        return [name for name in names if not self.is_assigned(name)]

    def is_assigned(self, name: ast.Name) -> bool:
        return isinstance(name.ctx, ast.Store) and not isinstance(self.parents[name], ast.AugAssign)

    def bindings(self, within: ast.AST) -> list[str]:
        """Each name, once for each time that it is given a value. Scopes are not told apart."""
        names = []
        for node in ast.walk(within):
            if isinstance(node, ast.Name) and self.is_assigned(node):
                names.append(node.id)
            elif isinstance(node, ast.alias):
                names.append(node.asname or node.name.partition(".")[0])
            elif isinstance(node, ast.arg):
                names.append(node.arg)
            elif isinstance(getattr(node, "name", None), str):
                names.append(node.name)  # type: ignore[attr-defined]
        return names

    def undefined(self) -> set[str]:
        return {name.id for name in self.uses()} - set(self.bindings(self.tree)) - set(dir(builtins))
