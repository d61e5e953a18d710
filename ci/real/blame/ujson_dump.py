"""Serialise a nested record with ujson, using a negative indent for compact output."""

import ujson

record = {"leaf": [1, 2]}
for level in range(300):
    record = {f"level{level}": record}
print(len(ujson.dumps(record, indent=-1000)))
