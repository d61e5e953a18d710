"""Writes into a script the values that it got from its arguments and its files, so that it needs neither.

A copy of the script with probes is run once, and notes the last value of each expression.
"""

from __future__ import annotations

import ast
import contextlib
from typing import Iterator

from python_source import Edit, Source
from script_edits import unused, without

SLOT = 200  # The most bytes of a value.

# It must run none of the user's code, as `repr` of another type would.
PROBE = f"""\
def _crashrate_note(slot, value, os=__import__("os"), file=__import__("os").open({{file!r}}, 65, 0o600)):
    def is_plain(part, depth):
        if type(part) in (list, tuple, dict):
            parts = [*part, *part.values()] if type(part) is dict and len(part) < 50 else part
            return depth < 4 and len(part) < 50 and all(is_plain(one, depth + 1) for one in parts)
        if type(part) in (str, bytes):
            return len(part) < {SLOT}
        return part is None or type(part) in (int, float, bool) and abs(part) < 1e100
    text = ascii(value).encode() if is_plain(value, 0) else b""
    os.pwrite(file, (text if len(text) <= {SLOT} else b"").ljust({SLOT}), slot * {SLOT})
    return value
"""


def chain_from(source: Source, name: ast.Name) -> list[ast.expr]:
    """The expressions that start with the name, as `options`, `options.size` and `int(options.size)`."""
    chain: list[ast.expr] = [name]
    while True:
        last, outer = chain[-1], source.parents[chain[-1]]
        if isinstance(outer, ast.Call):
            converts = source.of(outer.func) in (b"int", b"float", b"str", b"bool") and outer.args == [last]
            reads = outer.func is last and getattr(last, "attr", "").startswith("get")
            goes_on = converts or reads
        else:
            is_part = isinstance(outer, (ast.Attribute, ast.Subscript)) and outer.value is last
            goes_on = is_part and isinstance(getattr(outer, "ctx", None), ast.Load)
        if not goes_on or not isinstance(outer, ast.expr):
            return chain
        chain.append(outer)


def chains(source: Source) -> Iterator[tuple[str, list[ast.expr]]]:
    """One for each use of a variable. It is empty where the text around the use cannot be changed."""
    variables = {
        "sys",
        *(
            node.id
            for node in ast.walk(source.tree)
            if isinstance(node, ast.Name) and source.is_assigned(node)
        ),
    }
    kinds = (ast.JoinedStr, getattr(ast, "pattern", ast.JoinedStr))
    fixed = {part for node in ast.walk(source.tree) if isinstance(node, kinds) for part in ast.walk(node)}
    for name in source.uses():
        if name.id in variables:
            is_open = isinstance(name.ctx, ast.Load) and name not in fixed
            yield name.id, chain_from(source, name) if is_open else []


def with_probes(text: str, file: str) -> str:
    source = Source(text.encode())
    futures = [node for node in source.tree.body if getattr(node, "module", "") == "__future__"]
    start = source.line_starts[futures[-1].end_lineno or 0] if futures else 0
    edits: list[Edit] = []
    for slot, node in enumerate(node for _, chain in chains(source) for node in chain):
        # Of two that start in one place, the outer must come first.
        edits.insert(0, (source.start(node), source.start(node), b"_crashrate_note(%d, " % slot))
        edits.append((source.end(node), source.end(node), b")"))
    return source.edited([(start, start, PROBE.format(file=file).encode()), *edits]).decode()


def is_shareable(value: object, known: str) -> bool:
    """Other text may be private, or a path that lasts for one run. A large number may be an address."""
    if isinstance(value, dict):
        return is_shareable([*value, *value.values()], known)
    if isinstance(value, (list, tuple)):
        return all(is_shareable(part, known) for part in value)
    if isinstance(value, bytes):
        return value.decode("latin-1") in known
    return str(value) in known or not (
        isinstance(value, str) or (isinstance(value, int) and abs(value) > 2**24)
    )


def with_values(text: str, file: str, files: list[str]) -> list[str]:
    """Scripts that each do without one variable. A text goes in only if the script or a file has it."""
    source = Source(text.encode())
    known = text
    for name in files:
        with contextlib.suppress(OSError), open(name, encoding="utf-8", errors="replace") as stream:
            known += stream.read()
    with open(file, encoding="ascii", errors="replace") as stream:
        slots = iter(lambda: stream.read(SLOT).strip(" \0"), None)
        edits: dict[str, list[Edit | None]] = {}
        for name, chain in chains(source):
            edit = None
            for node, seen in zip(chain, slots):
                with contextlib.suppress(SyntaxError, ValueError):
                    if is_shareable(ast.literal_eval(seen), known):
                        is_bare = (
                            not isinstance(source.parents[node], (ast.Attribute, ast.BinOp))
                            or seen[0] not in "-0123456789"
                        )
                        edit = source.replace(node, (seen if is_bare else f"({seen})").encode())
            edits.setdefault(name, []).append(edit)
    scripts = []
    for name, uses in edits.items():
        if any(uses):
            with contextlib.suppress(SyntaxError):
                scripts.append(without_variable(Source(source.edited(filter(None, uses))), name))
    return sorted(filter(None, scripts), key=len)


def without_variable(source: Source, name: str) -> str:
    """With the statements that set it, and the imports that are then unused. Empty if it is still read."""
    own = [
        statement
        for statement in source.statements()
        if isinstance(statement, (ast.Assign, ast.AnnAssign, ast.Import, ast.With))
        and source.bindings(statement) == [name]
    ]
    # Setting one of its parts, as in `sys.argv[1:] = ...`, is no use of it.
    readers = [next(source.holders(use)) for use in source.uses() if use.id == name]
    setters = [
        one
        for one in readers
        if isinstance(one, ast.Assign)
        and source.of(one).startswith((f"{name}.".encode(), f"{name}[".encode()))
    ]
    if len(setters) < len(readers):
        return ""
    source = Source(without(source, [*own, *setters]))
    return without(source, list(unused(source))).decode()
