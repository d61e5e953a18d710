"""Usage: python3 run_notebook.py NOTEBOOK [LIBRARY...]

Runs the code cells in order in a kernel of this Python, after loading the libraries. It exits 1 at the first
cell that raises, and as a shell would if the kernel dies. It heeds the same tags as nbclient.
"""

from __future__ import annotations

import contextlib
import json
import os
import queue
import re
import subprocess
import sys
from typing import Any

from jupyter_client.blocking.client import BlockingKernelClient

KERNEL_FLAGS = [
    # Output goes straight to ours, since what a kernel has yet to send is lost when it crashes.
    "--IPKernelApp.quiet=False",
    "--IPKernelApp.capture_fd_output=False",
    # Trials at once would lock each other out of the user's history.
    "--HistoryManager.enabled=False",
]
# Jupyter too kills a kernel that lingers, so a thread that is left running is no hang.
SECONDS_TO_EXIT = 10


def status_of(kernel: subprocess.Popen[bytes]) -> int:
    return 128 - kernel.returncode if kernel.returncode < 0 else kernel.returncode


def execute(client: Any, kernel: subprocess.Popen[bytes], code: str, name: str, tags: list[str]) -> bool:
    if "skip-execution" in tags:
        return True
    client.execute(code, allow_stdin=False, stop_on_error=False)
    while kernel.poll() is None:
        with contextlib.suppress(queue.Empty):
            reply = client.get_shell_msg(timeout=0.05)["content"]
            if reply["status"] != "ok" and "raises-exception" not in tags:
                story = re.sub(r"\x1b\[[0-9;]*m", "", "\n".join(reply.get("traceback", [])))
                print(f"{name} raised:\n{story}", file=sys.stderr)
            return reply["status"] == "ok" or "raises-exception" in tags
    print(f"The kernel died in {name}.", file=sys.stderr)
    sys.exit(status_of(kernel) or 1)


def main() -> None:
    notebook, *libraries = sys.argv[1:]
    with open(notebook, encoding="utf-8-sig") as file:
        cells = [cell for cell in json.load(file)["cells"] if cell["cell_type"] == "code"]

    # Abstract sockets take no port that another trial could want, and need no short path.
    client: Any = BlockingKernelClient(transport="ipc", ip=f"@crashrate-{os.urandom(8).hex()}")
    client.session.key = os.urandom(16).hex().encode()
    client.connection_file = os.path.join(os.environ["CRASHRATE_TMP"], "kernel.json")
    client.write_connection_file()
    command = [sys.executable, "-u", "-m", "ipykernel_launcher", "-f", client.connection_file]
    kernel = subprocess.Popen(command + KERNEL_FLAGS, cwd=os.path.dirname(notebook))
    client.start_channels(iopub=False, stdin=False, hb=False)

    steps: list[Any] = [
        (f"__import__('ctypes').CDLL({path!r});", f"loading {path}", []) for path in libraries
    ]
    for number, cell in enumerate(cells, 1):
        steps.append(("".join(cell["source"]), f"cell {number}", cell.get("metadata", {}).get("tags", [])))
    passed = all(execute(client, kernel, *step) for step in steps)
    client.shutdown()
    with contextlib.suppress(subprocess.TimeoutExpired):
        kernel.wait(SECONDS_TO_EXIT)
    sys.exit((kernel.returncode and status_of(kernel)) or int(not passed))


if __name__ == "__main__":
    main()
