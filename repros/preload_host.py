"""Usage: python3 preload_host.py LIBRARY... -- SCRIPT [ARGUMENT...]

Loads the libraries in order and with local scope, and then runs the script as Python itself would.
"""

import ctypes
import os
import sys
import types


def main() -> None:
    separator = sys.argv.index("--")
    for library in sys.argv[1:separator]:
        ctypes.CDLL(library, mode=os.RTLD_NOW | os.RTLD_LOCAL)

    del sys.argv[: separator + 1]
    script = sys.argv[0]
    sys.path[0] = os.path.dirname(os.path.realpath(script))
    with open(script, "rb") as source:
        code = compile(source.read(), script, "exec")

    # runpy would release the script's objects as soon as it returned, which hides crashes at exit.
    module = sys.modules["__main__"] = types.ModuleType("__main__")
    module.__file__ = script
    exec(code, module.__dict__)


if __name__ == "__main__":
    main()
