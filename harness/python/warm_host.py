"""Usage: python3 warm_host.py

Imports installed modules once, and then runs each trial in a fork. Its standard output is a socket to
supervise/warm_host.cpp, which describes the messages.
"""

from __future__ import annotations

import gc
import os
import signal
import site
import struct
import sys

HEADER = struct.Struct("Ii")
# It only gives memory back, and the allocator does without it in a fork.
NEEDLESS_THREAD = "jemalloc_bg_thd"


def read(channel: int, size: int) -> bytes:
    data = b""
    while len(data) < size:
        data += os.read(channel, size - len(data)) or sys.exit()
    return data


def receive(channel: int) -> list[str]:
    size, _ = HEADER.unpack(read(channel, HEADER.size))
    return os.fsdecode(read(channel, size)).split("\0")


def send(channel: int, kind: str, body: str = "") -> None:
    os.write(channel, HEADER.pack(len(os.fsencode(body)), ord(kind)) + os.fsencode(body))


def installed_folders() -> list[str]:
    """The deepest first, since one may lie within another."""
    standard = os.path.dirname(os.__file__)
    folders = [standard, standard + "/lib-dynload", *site.getsitepackages(), site.getusersitepackages()]
    return sorted((folder + "/" for folder in folders if folder in sys.path), key=len, reverse=True)


def module_at(file: str, folders: list[str]) -> str | None:
    """Not one that pytest has rewritten, which it must import itself."""
    if sys.pycache_prefix and file.startswith(sys.pycache_prefix):
        file = file[len(sys.pycache_prefix.rstrip("/")) :]
    top = next((folder for folder in folders if file.startswith(folder)), None)
    name, _, ending = file[len(top or "") :].replace("__pycache__/", "").partition(".")
    is_extension = ending.endswith(".so") and ending.startswith(("cpython-", "abi3"))
    if top is None or not (is_extension or ending == f"{sys.implementation.cache_tag}.pyc"):
        return None
    parts = [part for part in name.split("/") if part != "__init__"]
    return None if "__main__" in parts else ".".join(parts)


def import_installed(files: list[str]) -> None:
    folders = installed_folders()
    earlier = set(sys.modules)
    for name in filter(None, (module_at(file, folders) for file in files)):
        try:  # noqa: SIM105 (contextlib would be imported out of its turn)
            __import__(name)
        except BaseException:
            pass
    for name in set(sys.modules) - earlier:
        # Asking a lazy module for anything would load it.
        module = sys.modules[name]
        file = (
            object.__getattribute__(module, "__dict__").get("__file__") if type(module) is type(sys) else None
        )
        if isinstance(file, str) and os.path.isabs(file) and not file.startswith(tuple(folders)):
            del sys.modules[name]


def obstacle_to_forking() -> str:
    for entry in os.scandir("/proc/self/fd"):
        if os.path.realpath(entry.path).startswith("/dev/nvidia"):
            return "its imports start CUDA"
    # A library that is ready for forks, as OpenBLAS is, ends its threads at the first.
    os.waitpid(os.fork() or os._exit(0), 0)
    for thread in set(os.listdir("/proc/self/task")) - {str(os.getpid())}:
        with open(f"/proc/self/task/{thread}/comm") as name:
            if name.read().strip() != NEEDLESS_THREAD:
                return "its imports start threads"
    return ""


def wait_for_trial(channel: int) -> list[str]:
    """Returns only in a fork. That is an orphan, so the supervisor adopts it."""
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
    while True:
        send(channel, "R")
        request = receive(channel)
        if between := os.fork():
            os.waitpid(between, 0)
        elif trial := os.fork():
            send(channel, "P", str(trial))
            os._exit(0)
        else:
            os.close(channel)
            os.setsid()
            # The supervisor sends this once it traces the trial.
            signal.sigtimedwait([signal.SIGUSR1], 60) or os._exit(1)
            signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGUSR1])
            return request


def set_input(file: str) -> None:
    opened = os.open(file, os.O_RDONLY)
    os.dup2(opened, 0)
    os.close(opened)


def draw_new_seeds() -> None:
    """Each fresh process has its own. `random` sees to that itself."""
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed()
    if hasattr(sys.modules.get("torch"), "default_generator"):
        sys.modules["torch"].default_generator.seed()


def enter(directory: str, arguments: list[str]) -> None:
    os.chdir(directory)
    sys.argv[:] = arguments
    sys.path[0] = os.getcwd() if arguments[0] == "-m" else os.path.dirname(os.path.realpath(arguments[0]))
    for folder in [folder for folder in sys.path_importer_cache if folder.startswith(sys.path[0])]:
        del sys.path_importer_cache[folder]


def main() -> None:
    channel = os.dup(1)
    os.dup2(2, 1)
    at_start = dict(os.environ)
    send(channel, "R")
    directory, first_argument, *files = receive(channel)
    enter(directory, [first_argument])
    import_installed(files)
    if obstacle := obstacle_to_forking():
        send(channel, "N", obstacle)
        return
    sys.stdout.flush()
    # Otherwise each fork would copy all the pages of these objects as it ends.
    gc.freeze()

    directory, input_file, count, *rest = wait_for_trial(channel)
    arguments, variables = rest[: int(count)], dict(entry.split("=", 1) for entry in rest[int(count) :])
    # What the imports have set stays.
    os.environ.update({name: value for name, value in variables.items() if value != at_start.get(name)})
    set_input(input_file)
    enter(directory, arguments)
    draw_new_seeds()

    # runpy's own functions would release the script's objects as they return, which hides crashes at exit.
    module = sys.modules["__main__"] = type(sys)("__main__")
    if arguments[0] == "-m":
        import runpy

        del sys.argv[0]
        runpy._run_module_as_main(arguments[1])  # type: ignore[attr-defined]
    else:
        module.__file__ = os.path.abspath(arguments[0])
        with open(module.__file__, "rb") as source:
            code = compile(source.read(), module.__file__, "exec", dont_inherit=True)
        exec(code, module.__dict__)


if __name__ == "__main__":
    main()
