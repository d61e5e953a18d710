"""The ways to make a script smaller. Each gives a list of units, of which any stretch can be applied."""

from __future__ import annotations

import ast
from typing import Any, Callable, Iterator, Sequence

from python_source import Edit, Source
from script_forms import CELL_MARK, MAGIC

DEEPEST = 4


def without(source: Source, statements: Sequence[ast.stmt]) -> bytes:
    """Whatever used a name that only these statements defined goes with them."""
    were_undefined = source.undefined()
    while statements:
        source = Source(source.edited(source.without_statements(statements)))
        lost = source.undefined() - were_undefined
        statements = [next(source.holders(name)) for name in source.uses() if name.id in lost]
    return source.text


def comments(source: Source) -> Iterator[list[Edit]]:
    fixed = source.lines_in_strings()
    yield [
        (source.line_starts[number - 1], source.line_starts[number], b"")
        for number, line in enumerate(source.text.split(b"\n"), 1)
        if number not in fixed and line.strip()[:1] in (b"", b"#") and not line.startswith(CELL_MARK.encode())
    ]


def unused(source: Source) -> Iterator[ast.stmt]:
    used = {name.id for name in source.uses()}
    for node in source.statements():
        if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)):
            is_unused = node.name not in used and not isinstance(source.parents[node], ast.ClassDef)
        elif isinstance(node, ast.Expr):
            is_unused = isinstance(node.value, ast.Constant)
        else:
            is_unused = isinstance(node, (ast.Import, ast.ImportFrom)) and used.isdisjoint(
                source.bindings(node)
            )
        if is_unused:
            yield node


def unwrapped_blocks(source: Source) -> Iterator[list[Edit]]:
    for node in source.statements():
        if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)):
            continue
        # Without its condition, a script that starts itself again would do so until the timeout.
        if isinstance(node, ast.If) and source.of(node.body[0]).startswith(b"os.execv"):
            continue
        clauses = [getattr(node, "body", []), *(one.body for one in getattr(node, "cases", []))]
        other = getattr(node, "orelse", [])
        while other and source.is_elif(other[0]):
            clauses.append(other[0].body)
            other = other[0].orelse
        clauses += [other, *(handler.body for handler in getattr(node, "handlers", []))]
        final, indent = getattr(node, "finalbody", []), source.indent(node)
        for clause in filter(None, clauses):
            yield [source.replace(node, source.moved(clause, indent))]
        if final:
            both = (source.moved(clause, indent) for clause in (clauses[0], final))
            yield [source.replace(node, (b"\n" + indent).join(both))]
        if getattr(node, "orelse", None) and not hasattr(node, "handlers"):
            yield [(source.end(clauses[0][-1]), source.end(node), b"")]


def calls_of(source: Source, function: ast.FunctionDef | ast.ClassDef) -> list[ast.Call]:
    """None if it is also used in another way."""
    names = [name for name in source.uses() if name.id == function.name]
    calls = [
        call for call in map(source.parents.get, names) if isinstance(call, ast.Call) and call.func in names
    ]
    return calls if len(calls) == len(names) else []


def given_values(function: ast.FunctionDef, call: ast.Call) -> dict[str, ast.expr]:
    names = [parameter.arg for parameter in function.args.args]
    values = dict(zip(reversed(names), reversed(function.args.defaults)))
    return {**values, **dict(zip(names, call.args)), **{one.arg or "*": one.value for one in call.keywords}}


def inlined_functions(source: Source) -> Iterator[list[Edit]]:
    """The body of a function that has one call takes the place of that call."""
    for function in source.statements():
        if not isinstance(function, ast.FunctionDef) or len(calls_of(source, function)) != 1:
            continue
        call, last = calls_of(source, function)[0], function.body[-1]
        caller = next(source.holders(call))
        indent = source.indent(caller)
        lines = [
            name.encode() + b" = " + source.of(value)
            for name, value in given_values(function, call).items()
            if source.of(value) != name.encode()
        ]
        body = function.body[:-1] if isinstance(last, ast.Return) else function.body
        lines += [source.moved(body, indent)] if body else []
        result = source.of(last.value) if isinstance(last, ast.Return) and last.value else b"None"
        is_whole = getattr(caller, "value", None) is call
        if not (is_whole and isinstance(caller, ast.Expr) and result == b"None"):
            before = source.text[source.start(caller) : source.start(call)]
            after = source.text[source.end(call) : source.end(caller)]
            lines.append(before + (result if is_whole else b"(" + result + b")") + after)
        yield [source.replace(caller, (b"\n" + indent).join(lines)), *source.without_statements([function])]


def is_plain_value(value: ast.expr) -> bool:
    """A constant or a name, or a part of one, as in `options.size` and `config["size"]`."""
    if isinstance(value, ast.Subscript):
        return is_plain_value(value.value) and isinstance(value.slice, ast.Constant)
    if isinstance(value, ast.Attribute):
        return is_plain_value(value.value)
    return isinstance(value, (ast.Constant, ast.Name))


def inlined_values(source: Source) -> Iterator[list[Edit]]:
    bound = source.bindings(source.tree)
    for node in source.statements():
        if isinstance(node, (ast.Assign, ast.AnnAssign)) and node.value and is_plain_value(node.value):
            names = source.bindings(node)
            uses = [name for name in source.uses() if [name.id] == names]
            if uses and bound.count(names[0]) == 1 and len(source.of(node.value)) <= 40:
                value = source.of(node.value)
                yield [*source.without_statements([node]), *(source.replace(name, value) for name in uses)]


def arguments_of(source: Source, call: ast.Call) -> list[Any]:
    return sorted([*call.args, *call.keywords], key=source.start)


def unused_parameters(source: Source) -> Iterator[list[Edit]]:
    for function in source.statements():
        if not isinstance(function, ast.FunctionDef):
            continue
        used = {node.id for node in ast.walk(function) if isinstance(node, ast.Name)}
        parameters = function.args.args
        defaults = dict(zip(reversed(parameters), reversed(function.args.defaults)))
        owner = source.parents[function]
        called = owner if isinstance(owner, ast.ClassDef) and function.name == "__init__" else function
        calls = calls_of(source, called)
        # No argument stands for self.
        for place, parameter in enumerate(parameters, 0 if called is function else -1):
            if place < 0 or parameter.arg in used or not calls:
                continue
            kept = [
                source.text[source.start(one) : source.end(defaults.get(one, one))]
                for one in parameters
                if one is not parameter
            ]
            end = source.end(defaults.get(parameters[-1], parameters[-1]))
            edits = [(source.start(parameters[0]), end, b", ".join(kept))]
            for call in calls:
                gone = [
                    *call.args[place : place + 1],
                    *(one for one in call.keywords if one.arg == parameter.arg),
                ]
                edits += source.without_items(arguments_of(source, call), gone) if gone else []
            yield edits


def small_parts(source: Source) -> Iterator[list[Edit]]:
    """Arguments that a call may do without, decorators, and single names of an import."""
    bound = source.bindings(source.tree)
    needed = {name.id for name in source.uses() if bound.count(name.id) == 1}
    for node in ast.walk(source.tree):
        if isinstance(node, ast.Call) and source.of(node.func) != MAGIC.encode():
            for argument in [*node.args[1:][-1:], *node.keywords]:
                yield source.without_items(arguments_of(source, node), [argument])
        for decorator in getattr(node, "decorator_list", []):
            yield [(source.line_start(decorator), source.line_starts[decorator.end_lineno], b"")]
        if isinstance(node, (ast.Import, ast.ImportFrom)) and len(node.names) > 1:
            head = (
                "import "
                if isinstance(node, ast.Import)
                else f"from {'.' * node.level}{node.module or ''} import "
            )
            for gone in (alias for alias in node.names if needed.isdisjoint(source.bindings(alias))):
                kept = (
                    one.name + (f" as {one.asname}" if one.asname else "")
                    for one in node.names
                    if one is not gone
                )
                yield [source.replace(node, (head + ", ".join(kept)).encode())]


REWRITES = {
    "comments": [comments],
    "blocks": [unwrapped_blocks, inlined_functions],
    "parts": [inlined_values, unused_parameters, small_parts],
}


def units_of(source: Source, kind: str) -> tuple[list[Any], Callable[[list[Any]], bytes]]:
    """The units of that kind, and a function that applies some of them."""
    if kind in REWRITES:
        units = [edits for find in REWRITES[kind] for edits in find(source)]
        return units, lambda some: source.edited(edit for edits in some for edit in edits)
    if kind == "unused":
        statements = list(unused(source))
    else:
        depth = int(kind.split()[-1])
        statements = [
            one for one in source.statements() if min(DEEPEST, len(list(source.holders(one)))) == depth
        ]
    return statements, lambda some: without(source, some)


def count_units(text: str) -> dict[str, int]:
    source = Source(text.encode())
    kinds = [*REWRITES, "unused", *(f"depth {depth}" for depth in range(DEEPEST + 1))]
    return {"all": len(source.statements()), **{kind: len(units_of(source, kind)[0]) for kind in kinds}}


def smaller(text: str, kind: str, ranges: list[list[int]]) -> list[str | None]:
    """A result is None if it is the same script, is not valid, or has lost the definition of a name."""
    source = Source(text.encode())
    units, apply = units_of(source, kind)

    def result(first: int, end: int) -> str | None:
        try:
            new = apply(units[first:end]).decode()
            compile(new, "candidate", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
        except (SyntaxError, ValueError):
            return None
        return new if new != text and Source(new.encode()).undefined() <= source.undefined() else None

    return [result(*stretch) for stretch in ranges]
