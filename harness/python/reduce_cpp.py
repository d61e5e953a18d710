"""Makes smaller forms of a C++ or CUDA source, for workload/cpp_statements.cpp. It decides nothing."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator
from functools import lru_cache

from answering import answer_requests
from cpp_source import (
    NAMES,
    Edit,
    Source,
    ancestors,
    holds,
    is_statement,
    names_declared_by,
    nodes_in,
    text_of,
)
from tree_sitter import Node

DEEPEST = 4
LONGEST_LINE = 110
parsed = lru_cache(maxsize=8)(Source)


def without_comments(text: str) -> str:
    """Empty lines go too, unless they are in a string."""
    source = parsed(text)
    source = parsed(source.spliced(Edit(*one.byte_range) for one in source.nodes if one.type == "comment"))
    gaps = []
    for node in source.nodes:
        end = node.prev_sibling.end_byte if node.prev_sibling else None
        if end is not None and not text_of(node).isspace() and node.type != "raw_string_content":
            first, last = (
                source.text.find(b"\n", end - 1, node.start_byte),
                source.text.rfind(b"\n", end, node.start_byte),
            )
            if 0 <= first < last and not source.text[first:last].strip():
                gaps.append(Edit(first, last + 1, b"\n"))
    return source.spliced(gaps).lstrip("\n")


def statements_of(source: Source, kind: str) -> list[Node]:
    if kind == "includes":
        return [one for one in source.statements if one.type == "preproc_include"]
    others = [one for one in source.statements if one.type != "preproc_include" and not source.is_fixed(one)]
    return [one for one in others if kind == f"depth {min(DEEPEST, sum(map(is_statement, ancestors(one))))}"]


def in_place_of(statement: Node, parts: list[Node | bytes]) -> Edit:
    """Each part gets a line, with the statement's indentation."""
    lines = [
        one.decode()
        if isinstance(one, bytes)
        else textwrap.dedent(" " * one.start_point[1] + text_of(one).decode()).rstrip()
        for one in parts
    ]
    text = textwrap.indent("\n".join(lines), " " * statement.start_point[1]).lstrip()
    return Edit(statement.start_byte, statement.end_byte, text.encode())


def inside(body: Node) -> list[Node]:
    return list(body.named_children) if body.type in ("compound_statement", "declaration_list") else [body]


def opened_blocks(source: Source) -> Iterator[list[Edit]]:
    """A loop, a branch, a handler or a namespace gives way to what is in it."""
    for statement in source.statements:
        if statement.type == "compound_statement":
            yield [in_place_of(statement, [*inside(statement)])]
        if not statement.type.endswith(("_statement", "_loop", "namespace_definition")):
            continue
        first = statement.child_by_field_name("initializer")
        start: list[Node | bytes] = [first] if first and first.type == "declaration" else []
        if each := statement.child_by_field_name("right"):
            name = text_of(statement.child_by_field_name("declarator") or each).lstrip(b"& ")
            start = [b"auto %s = *std::begin(%s);" % (name, text_of(each))]
        for field in "alternative", "consequence", "body":
            if body := statement.child_by_field_name(field):
                body = body.named_children[-1] if body.type == "else_clause" else body
                yield [in_place_of(statement, [*start, *inside(body)])]


def inlined_calls(source: Source) -> Iterator[list[Edit]]:
    """A function that is called once, and returns only at its end, moves to its call."""
    for function in source.statements:
        uses, body = source.uses[function], function.child_by_field_name("body")
        call = uses[0].parent if function.type == "function_definition" and len(uses) == 1 else None
        if body is None or call is None or call.type != "call_expression" or call.named_child_count != 2:
            continue
        steps = inside(body)
        result = steps.pop().named_children if steps and steps[-1].type == "return_statement" else []
        if any(one.type == "return_statement" for step in steps for one in nodes_in(step)):
            continue
        parameters = next(one for one in nodes_in(function) if one.type == "parameter_list").named_children
        arguments = [text_of(one) for one in call.named_children[1].named_children]
        parts: list[Node | bytes] = []
        for parameter, argument in zip(parameters, arguments + [b""] * len(parameters)):
            name = b"".join(map(text_of, names_declared_by(parameter)))
            if name not in (b"", argument) and any(holds(body, one) for one in source.mentions.get(name, [])):
                parts.append(
                    text_of(parameter).split(b" =")[0] + b" = " + argument + b";"
                    if argument
                    else text_of(parameter) + b";"
                )
        statement = next(filter(is_statement, ancestors(call)))
        before, after = (
            source.text[statement.start_byte : call.start_byte],
            source.text[call.end_byte : statement.end_byte],
        )
        value = b"".join(operand(one, call) for one in result)
        is_same_name = [text_of(one) for one in source.declared[statement]] == [value] and after == b";"
        last = [] if is_same_name or not (before or value) else [before + value + after]
        yield [in_place_of(statement, [*parts, *steps, *last]), *source.removal(function)]


def constants(source: Source) -> Iterator[list[Edit]]:
    """A variable or a member that is never assigned to gives way to its value, if that is one word."""
    for declaration in source.statements:
        declarator = declaration.child_by_field_name("declarator")
        value = declaration.child_by_field_name("default_value") or (
            declarator and declarator.child_by_field_name("value")
        )
        uses = [
            next(ancestors(use)) if use.type == "field_identifier" else use
            for use in source.uses[declaration]
        ]
        is_word = value and (value.type in NAMES or value.type.endswith("_literal"))
        if (
            value
            and is_word
            and uses
            and len(source.declared[declaration]) == 1
            and not any(map(is_assigned, uses))
        ):
            yield [*(Edit(*use.byte_range, text_of(value)) for use in uses), *source.removal(declaration)]


def moved_values(source: Source) -> Iterator[list[Edit]]:
    """A variable that is read once gives way to its value, if the line stays short enough to read."""
    for declaration in source.statements:
        declarator, uses = declaration.child_by_field_name("declarator"), source.uses[declaration]
        value = declarator.child_by_field_name("value") if declarator else None
        if (
            value is None
            or value.type.endswith("_list")
            or len(uses) != 1
            or len(source.declared[declaration]) != 1
        ):
            continue
        line = source.text.split(b"\n")[uses[0].start_point[0]]
        if len(line) + len(text_of(value)) <= LONGEST_LINE and not is_assigned(uses[0]):
            yield [Edit(*uses[0].byte_range, operand(value, uses[0])), *source.removal(declaration)]


def operand(value: Node, replaced: Node) -> bytes:
    is_loose = value.type in (
        "binary_expression",
        "conditional_expression",
        "unary_expression",
        "pointer_expression",
    )
    return (
        b"(%s)" % text_of(value)
        if is_loose and next(ancestors(replaced)).type.endswith("expression")
        else text_of(value)
    )


def is_assigned(node: Node) -> bool:
    parent = next(ancestors(node))
    return parent.type == "update_expression" or (
        parent.type == "assignment_expression" and parent.children[0] == node
    )


def shorter_expressions(source: Source) -> Iterator[list[Edit]]:
    """An expression gives way to one of its operands, if that frees a declaration."""
    for declaration in source.statements:
        uses = source.uses[declaration]
        for whole in ancestors(uses[0]) if uses else []:
            if is_statement(whole):
                break
            if whole.type.endswith(("call_expression", "binary_expression")) and all(
                holds(whole, use) for use in uses
            ):
                for part in operands_of(whole):
                    if not any(holds(part, use) for use in uses):
                        yield [Edit(*whole.byte_range, text_of(part)), *source.removal(declaration)]
                break


def operands_of(node: Node) -> list[Node]:
    """Of a call, only the object and the first argument."""
    if node.type == "binary_expression":
        return list(node.named_children)
    owner = node.named_children[0].child_by_field_name("argument")
    return [*([owner] if owner else []), *node.named_children[-1].named_children[:1]]


REWRITES = {
    "blocks": opened_blocks,
    "calls": inlined_calls,
    "constants": constants,
    "parts": shorter_expressions,
    "values": moved_values,
}


def is_on_stack(statement: Node, crashing: list[str]) -> bool:
    return any(line.encode() in text_of(statement) for line in crashing)


def slices(source: Source, crashing: list[str]) -> list[list[Node]]:
    """Each variable that the crashing lines do not need, and all that depends on it. The largest are last."""
    variables = [one for one in source.statements if one.type == "declaration" and source.uses[one]]
    found = map(source.with_dependents, variables)
    return sorted(
        (
            one
            for one in found
            if not any(source.is_fixed(part) or is_on_stack(part, crashing) for part in one)
        ),
        key=len,
    )


def count_units(text: str, kind: str, crashing: list[str]) -> int:
    source = parsed(text)
    if kind in REWRITES:
        return len(list(REWRITES[kind](source)))
    return len(
        source.statements
        if kind == "all"
        else slices(source, crashing)
        if kind == "variables"
        else statements_of(source, kind)
    )


def smaller(text: str, kind: str, crashing: list[str], ranges: list[tuple[int, int]]) -> list[str | None]:
    """`crashing` has the lines that were on the crash's stack. They are only ever removed alone."""
    source = parsed(text)
    if kind in REWRITES:
        rewrites = list(REWRITES[kind](source))
        return [
            source.edited([edit for edits in rewrites[first:end] for edit in edits]) for first, end in ranges
        ]
    units = (
        slices(source, crashing) if kind == "variables" else [[one] for one in statements_of(source, kind)]
    )
    return [
        source.without(
            {
                one
                for unit in units[first:end]
                for one in unit
                if end - first == 1 or not is_on_stack(one, crashing)
            }
        )
        for first, end in ranges
    ]


if __name__ == "__main__":
    answer_requests([without_comments, count_units, smaller])
