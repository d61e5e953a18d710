"""Makes smaller forms of a C++ or CUDA source, for workload/cpp_statements.cpp. It decides nothing."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator
from functools import lru_cache

from answering import answer_requests
from cpp_source import NAMES, Edit, Source, ancestors, holds, is_statement, names_declared_by, nodes_in, text_of
from tree_sitter import Node

DEEPEST = 4
parsed = lru_cache(maxsize=8)(Source)


def without_comments(text: str) -> str:
    """Empty lines go too, unless they are in a string."""
    source = parsed(text)
    source = parsed(source.edited(Edit(*one.byte_range) for one in source.nodes if one.type == "comment"))
    gaps = []
    for node in source.nodes:
        end = node.prev_sibling.end_byte if node.prev_sibling else None
        if end is not None and not text_of(node).isspace() and node.type != "raw_string_content":
            first, last = source.text.find(b"\n", end - 1, node.start_byte), source.text.rfind(b"\n", end, node.start_byte)
            if 0 <= first < last and not source.text[first:last].strip():
                gaps.append(Edit(first, last + 1, b"\n"))
    return source.edited(gaps).lstrip("\n")


def statements_of(source: Source, kind: str) -> list[Node]:
    if kind == "includes":
        return [one for one in source.statements if one.type == "preproc_include"]
    others = [one for one in source.statements if one.type != "preproc_include" and not source.is_fixed(one)]
    if kind == "unused":
        return [one for one in others if source.declared[one] and not source.uses[one]]
    return [one for one in others if kind == f"depth {min(DEEPEST, sum(map(is_statement, ancestors(one))))}"]


def in_place_of(statement: Node, parts: list[Node | bytes]) -> Edit:
    """Each part gets a line, with the statement's indentation."""
    lines = [
        one.decode() if isinstance(one, bytes) else textwrap.dedent(" " * one.start_point[1] + text_of(one).decode()).rstrip()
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
                parts.append(text_of(parameter).split(b" =")[0] + b" = " + argument + b";" if argument else text_of(parameter) + b";")
        statement = next(filter(is_statement, ancestors(call)))
        before, after = source.text[statement.start_byte : call.start_byte], source.text[call.end_byte : statement.end_byte]
        value = b"".join(map(text_of, result))
        is_same_name = [text_of(one) for one in source.declared[statement]] == [value] and after == b";"
        last = [] if is_same_name or not (before or value) else [before + value + after]
        yield [in_place_of(statement, [*parts, *steps, *last]), *source.removal(function)]


def shorter_expressions(source: Source) -> Iterator[list[Edit]]:
    """An expression gives way to one of its operands, or a variable to its value, if that frees a declaration."""
    for declaration in source.statements:
        uses, declarator = source.uses[declaration], declaration.child_by_field_name("declarator")
        value = declarator.child_by_field_name("value") if declarator else None
        is_one_name = value is not None and len(source.declared[declaration]) == 1 and value.type != "argument_list"
        if value and is_one_name and uses and (value.type in NAMES or value.type.endswith("_literal")):
            yield [*(Edit(*use.byte_range, text_of(value)) for use in uses), *source.removal(declaration)]
            continue
        for whole in ancestors(uses[0]) if uses else []:
            if is_statement(whole):
                break
            if whole.type.endswith(("call_expression", "binary_expression")) and all(holds(whole, use) for use in uses):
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


REWRITES = {"blocks": opened_blocks, "calls": inlined_calls, "parts": shorter_expressions}


def count_units(text: str, kind: str) -> int:
    source = parsed(text)
    if kind in REWRITES:
        return len(list(REWRITES[kind](source)))
    return len(source.statements if kind == "all" else statements_of(source, kind))


def smaller(text: str, kind: str, ranges: list[tuple[int, int]]) -> list[str | None]:
    source = parsed(text)
    if kind in REWRITES:
        rewrites = list(REWRITES[kind](source))
        return [source.edited(rewrites[first]) for first, _ in ranges]
    return [source.without(statements_of(source, kind)[first:end]) for first, end in ranges]


if __name__ == "__main__":
    answer_requests([without_comments, count_units, smaller])
