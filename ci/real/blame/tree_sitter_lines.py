"""Parse a long Python module with tree-sitter and list each function's line span."""

import tree_sitter_python
from tree_sitter import Language, Parser

source = "".join(f"def step_{n}(x):\n    return x + {n}\n\n" for n in range(2000))
tree = Parser(Language(tree_sitter_python.language())).parse(source.encode())
report = []
for node in tree.root_node.children:
    start, end = node.start_point, node.end_point
    name = node.child_by_field_name("name").text.decode()
    report.append(f"{name}: lines {start.row + 1} to {end.row + 1}")
print(len(report), report[-1])
