"""The other end of workload/script_parser.cpp."""

from __future__ import annotations

import json
import sys
from typing import Any, Callable


def answer_requests(answers: list[Callable[..., Any]]) -> None:
    for _ in sys.stdin:
        with open(f"{sys.argv[1]}/request", encoding="utf-8") as request:
            name, arguments = json.load(request)
        with open(f"{sys.argv[1]}/reply", "w", encoding="utf-8") as reply:
            json.dump(next(one for one in answers if one.__name__ == name)(**arguments), reply)
        print(end="\0", flush=True)
