"""Usage: python3 preload_host.py [LIBRARY | import:MODULE]... -- SCRIPT [ARGUMENT...]

Loads the libraries with local scope and imports the modules, in order. It then runs the script as Python
itself would.
"""

import os
import sys


def load(name: str) -> None:
    if name.startswith("import:"):
        __import__(name.partition(":")[2])
    else:
        import ctypes  # It loads libffi, so only a library calls for it.

        ctypes.CDLL(name, mode=os.RTLD_NOW | os.RTLD_LOCAL)


def main() -> None:
    separator = sys.argv.index("--")
    first = sys.argv[1:separator]
    del sys.argv[: separator + 1]
    script = sys.argv[0]
    sys.path[0] = os.path.dirname(os.path.realpath(script))

    # runpy would release the script's objects as soon as it returned, which hides crashes at exit.
    module = sys.modules["__main__"] = type(sys)("__main__")
    module.__file__ = script
    for name in first:
        load(name)
    with open(script, "rb") as source:
        code = compile(source.read(), script, "exec")
    exec(code, module.__dict__)


if __name__ == "__main__":
    main()
