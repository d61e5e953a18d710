"""A C++ or CUDA source as tree-sitter parses it: its statements, and which of them need which."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import tree_sitter_cuda
from tree_sitter import Language, Node, Parser

PARSER = Parser(Language(tree_sitter_cuda.language()))

LISTS = {
    "translation_unit",
    "compound_statement",
    "declaration_list",
    "field_declaration_list",
    "case_statement",
}
CONDITIONALS = {"preproc_if", "preproc_ifdef", "preproc_else", "preproc_elif"}
NAMES = {"identifier", "type_identifier", "field_identifier", "namespace_identifier"}
TYPES = {"struct_specifier", "class_specifier", "enum_specifier", "union_specifier"}
NAMED = {"preproc_def", "preproc_function_def", "alias_declaration", "namespace_definition", "enumerator"}


class Edit(NamedTuple):
    start: int
    end: int
    text: bytes = b""


def text_of(node: Node) -> bytes:
    return node.text or b""


def nodes_in(node: Node) -> Iterator[Node]:
    waiting = [node]
    while waiting:
        yield (node := waiting.pop())
        waiting += reversed(node.children)


def ancestors(node: Node) -> Iterator[Node]:
    while node.parent is not None:
        yield (node := node.parent)


def holds(outer: Node | Edit, node: Node) -> bool:
    start, end = outer[:2] if isinstance(outer, Edit) else outer.byte_range
    return bool(start <= node.start_byte and node.end_byte <= end)


def is_statement(node: Node) -> bool:
    """Declarations and directives count too."""
    parent = node.parent
    if (
        parent is None
        or not node.is_named
        or node.type in ("comment", "access_specifier", "preproc_else", "preproc_elif")
    ):
        return False
    is_heading = any(parent.child_by_field_name(field) == node for field in ("name", "condition", "value"))
    return parent.type in LISTS | CONDITIONALS and not is_heading


def names_declared_by(node: Node | None) -> list[Node]:
    if node is None or node.type in NAMES:
        return [node] if node else []
    if node.type in NAMED or (node.type in TYPES and node.child_by_field_name("body")):
        values = [one for one in nodes_in(node) if one.type == "enumerator" and node.type == "enum_specifier"]
        return [
            name for one in [node, *values] for name in names_declared_by(one.child_by_field_name("name"))
        ]
    if node.type == "structured_binding_declarator":
        return list(node.named_children)
    if node.type in ("template_declaration", "reference_declarator", "parenthesized_declarator"):
        return names_declared_by(node.named_children[-1])
    kind = node.child_by_field_name("type")
    inner = node.children_by_field_name("declarator") + ([kind] if kind and kind.type in TYPES else [])
    return [name for one in inner for name in names_declared_by(one)]


class Source:
    def __init__(self, text: str) -> None:
        self.text = text.encode()
        self.nodes = list(nodes_in(PARSER.parse(self.text).root_node))
        self.statements = [node for node in self.nodes if is_statement(node)]
        others = [
            node
            for node in self.nodes
            if node.type.endswith("parameter_declaration") or node.type == "for_range_loop"
        ]
        self.declared = {node: names_declared_by(node) for node in self.statements + others}
        names = {name for names in self.declared.values() for name in names}
        self.own_names = {text_of(name) for name in names}
        self.mentions: dict[bytes, list[Node]] = {}
        for node in self.nodes:
            # The body of a macro is not parsed.
            if node.type == "preproc_arg" or (node.type in NAMES and node not in names):
                for word in re.findall(rb"\w+", text_of(node)):
                    self.mentions.setdefault(word, []).append(node)
        self.uses = {node: self._uses_of(node) for node in self.statements}

    def _uses_of(self, declaration: Node) -> list[Node]:
        """By names and scopes alone. Where that is wrong, the compiler has the last word."""
        scope = next(one for one in ancestors(declaration) if one.type not in CONDITIONALS)
        is_member = scope.type == "field_declaration_list"
        is_local = scope.type == "compound_statement" and not declaration.type.startswith("preproc")

        def is_meant(mention: Node) -> bool:
            parent = mention.parent
            owner = (
                parent.child_by_field_name("scope")
                if parent and parent.type == "qualified_identifier"
                else None
            )
            if holds(declaration, mention) or (owner and text_of(owner) not in self.own_names):
                return False
            if mention.type == "field_identifier":
                return is_member and parent is not None and parent.type != "field_initializer"
            if is_local:
                return holds(scope, mention) and mention.start_byte > declaration.start_byte
            return (
                not is_member
                or holds(scope, mention)
                or owner is not None
                or self._is_outside_method(mention)
            )

        return [
            one
            for name in self.declared[declaration]
            for one in self.mentions.get(text_of(name), [])
            if is_meant(one)
        ]

    @staticmethod
    def _is_outside_method(node: Node) -> bool:
        functions = (one for one in ancestors(node) if one.type == "function_definition")
        return any(
            b"::" in text_of(one.child_by_field_name("declarator") or one).split(b"(")[0] for one in functions
        )

    def is_fixed(self, statement: Node) -> bool:
        """Without these, it would not link, or a function would end with no value."""
        if any(text_of(name) == b"main" for name in self.declared[statement]):
            return True
        owner = statement.parent.parent if statement.parent else None
        return (
            statement.type == "return_statement"
            and statement.named_child_count > 0
            and owner is not None
            and owner.type in ("function_definition", "lambda_expression")
            and all(text_of(name) != b"main" for name in names_declared_by(owner))
        )

    def removal(self, node: Node) -> list[Edit]:
        after = node.next_sibling
        end = after.end_byte if after and after.type == ";" and node.type in TYPES else node.end_byte
        edits = [Edit(node.start_byte, end)]
        names = {text_of(name) for name in self.declared.get(node, [])}
        is_field = node.type == "field_declaration" and node.parent is not None
        for one in nodes_in(node.parent) if is_field and node.parent else []:
            if one.type == "field_initializer" and text_of(one.children[0]) in names:
                edits.append(Edit(one.start_byte, one.end_byte))
        return edits

    def _separators_left_by(self, edits: list[Edit]) -> list[Edit]:
        """Those of a constructor's initialisers."""
        more = []
        for node in self.nodes:
            if node.type != "field_initializer_list" or any(holds(edit, node) for edit in edits):
                continue
            kept = [
                text_of(one) for one in node.named_children if not any(holds(edit, one) for edit in edits)
            ]
            if len(kept) < node.named_child_count:
                more.append(Edit(node.start_byte, node.end_byte, b": " + b", ".join(kept) if kept else b""))
        return more

    def without(self, statements: Iterable[Node]) -> str | None:
        """Those that the rest still needs are kept. None if that is all of them."""
        gone = [one for one in statements if not self.is_fixed(one)]
        while needed := [
            one for one in gone if any(not any(holds(other, use) for other in gone) for use in self.uses[one])
        ]:
            gone = [one for one in gone if one not in needed]
        return self.edited([edit for one in gone for edit in self.removal(one)]) if gone else None

    def with_dependents(self, declaration: Node) -> list[Node]:
        """It, each statement that names it, and so on."""
        found = [declaration]
        for one in found:
            found += {next(filter(is_statement, ancestors(use))) for use in self.uses[one]} - set(found)
        return found

    def edited(self, edits: list[Edit]) -> str:
        """Functions, types and members that the edits leave unused go too."""
        idle = {self.name_of(one) for one in self._idle()}
        text = self.spliced(edits + self._separators_left_by(edits))
        source = Source(text)
        freed = [
            edit for one in source._idle() if source.name_of(one) not in idle for edit in source.removal(one)
        ]
        return source.edited(freed) if freed else text

    def name_of(self, declaration: Node) -> bytes:
        return b",".join(map(text_of, self.declared[declaration]))

    def _idle(self) -> list[Node]:
        """Nothing names them. A constructor, an override and a variable may act all the same."""
        return [
            one
            for one in self.statements
            if self.declared[one] and not self.uses[one] and not self.is_fixed(one)
            if one.type in TYPES
            or (one.type in ("function_definition", "field_declaration") and one.child_by_field_name("type"))
            if not re.search(rb"\b(virtual|override|final)\b", text_of(one).partition(b"{")[0])
        ]

    def spliced(self, edits: Iterable[Edit]) -> str:
        """An edit within another is dropped, and a line that is emptied goes."""
        text, at = b"", 0
        for start, end, new in sorted(edits, key=lambda edit: (edit.start, -edit.end)):
            if start < at:
                continue
            text, at = text + self.text[at:start] + new, end
            rest = self.text[end:].partition(b"\n")[0] if self.text[end - 1 : end] != b"\n" else None
            if new or (rest and rest.strip()):
                continue
            text = text.rstrip(b" \t")
            if rest is not None:
                at += len(rest) + (not text or text.endswith(b"\n"))
        return (text + self.text[at:]).decode()
