"""Notes each torch operator before it runs, and waits for the GPU after it, so that a fault is its own.

CRASHRATE_OPERATORS names the folder. In it, calls-PID has the latest calls, one JSON object a line, and
raised-PID-N has those up to one that raised. CRASHRATE_OPERATOR_LEVEL is "dispatch" for the operators that
reach a kernel, or "function" for those that the program calls, which may die before that. The inputs of the
latest call of CRASHRATE_OPERATOR_VALUES are saved too.
"""

from __future__ import annotations

import collections
import contextlib
import functools
import glob
import itertools
import json
import os
import threading
from typing import Any, Callable

import torch
from crashrate_calls import LightMode, Record, call_record, is_capturing, save_values, value_record
from crashrate_hooks import call_before, enter_in_every_thread

FOLDER = os.environ["CRASHRATE_OPERATORS"]
KEPT_LINES = 128


class Log:
    def __init__(self) -> None:
        self.numbers = itertools.count(1)
        self.begin()

    def begin(self) -> None:
        self.lines: collections.deque[bytes] = collections.deque(maxlen=KEPT_LINES)
        self.file = os.open(
            f"{FOLDER}/calls-{os.getpid()}", os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_TRUNC
        )
        self.size = 0
        self.has_device_fault = False

    def add(self, **fields: Any) -> None:
        line = json.dumps(fields).encode() + b"\n"
        self.lines.append(line)
        if self.size > 1 << 23:
            os.ftruncate(self.file, 0)
            self.size, line = 0, b"".join(self.lines.copy())
        self.size += os.write(self.file, line)

    def add_error(self, number: int, error: Exception) -> None:
        message = str(error).partition("\n")[0]
        try:
            wait_for_gpu()
        except RuntimeError:
            self.has_device_fault = True
        fields = {"exception": type(error).__name__, "message": message, "broke_gpu": self.has_device_fault}
        self.add(number=number, end={}, **fields)
        # A program may catch many, before or after the one that matters.
        with open(f"{FOLDER}/raised-{os.getpid()}-{hash(message) % 256}", "wb") as file:
            file.writelines(self.lines.copy())


log = Log()
os.register_at_fork(after_in_child=log.begin)
# By the number of the step of the backward pass that each has made.
forwards: collections.OrderedDict[int, Record] = collections.OrderedDict()


def wait_for_gpu() -> None:
    if torch.cuda.is_initialized() and not is_capturing():
        torch._C._cuda_synchronize()


def run_noted(call: Record, forward: Record | None, run: Callable[[], Any]) -> Any:
    number = next(log.numbers)
    log.add(number=number, thread=threading.get_native_id(), call=call, forward=forward)
    try:
        result = run()
        wait_for_gpu()
    except Exception as error:
        log.add_error(number, error)
        raise
    results = result if isinstance(result, (list, tuple)) else [result]
    log.add(number=number, end={"results": [value_record(one, with_range=False) for one in results]})
    return result


def describe(operator: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Record | None:
    if log.has_device_fault:
        return None
    try:
        wait_for_gpu()
    except RuntimeError as error:  # The fault is that of a kernel that is no operator.
        log.add_error(0, error)
        return None
    try:
        call = call_record(operator, arguments, keywords)
        if call["name"] == os.environ.get("CRASHRATE_OPERATOR_VALUES"):
            start = f"{FOLDER}/values-{os.getpid()}-"
            for earlier in glob.glob(glob.escape(start) + "*"):
                os.remove(earlier)
            save_values((arguments, keywords), start)
    except Exception:  # The program must go on as it would have.
        return None
    return call


class Dispatched(LightMode):
    def __torch_dispatch__(
        self, operator: Any, _: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        run = functools.partial(operator, *args, **(kwargs or {}))
        call = describe(operator, args, kwargs or {})
        if call is None:
            return run()
        # Autograd makes an operator's step just before the operator gets here.
        forwards.setdefault(torch._C._autograd._get_sequence_nr() - 1, call)
        if len(forwards) > 20000:
            forwards.popitem(last=False)
        step = torch._C._current_autograd_node()
        is_backward = step is not None and not torch.is_grad_enabled()
        call["is_backward"] = is_backward
        return run_noted(call, forwards.get(step._sequence_nr()) if is_backward else None, run)


def operator_for(function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    if isinstance(function, torch._ops.OpOverload):
        return function
    with contextlib.suppress(Exception):
        is_packet = isinstance(function, torch._ops.OpOverloadPacket)
        packet = function if is_packet else getattr(torch.ops.aten, function.__name__)
        return getattr(
            packet, torch._C._jit_resolve_packet(packet._qualified_op_name, *arguments, **keywords)
        )
    return None


class Called(torch.overrides.TorchFunctionMode):
    def __torch_function__(
        self, function: Any, _: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        run = functools.partial(function, *args, **(kwargs or {}))
        operator = operator_for(function, args, kwargs or {})
        call = None if operator is None else describe(operator, args, kwargs or {})
        if call is None:
            return run()
        result = run_noted(call, None, run)
        first = result[0] if isinstance(result, (list, tuple)) and result else result
        if getattr(first, "grad_fn", None) is not None:
            first.grad_fn.register_prehook(lambda _: note_backward(call))
        return result


def note_backward(forward: Record) -> None:
    """A step's formula may die between operators. It is at work until the next begins, or the pass ends."""
    number = next(log.numbers)
    log.add(number=number, thread=threading.get_native_id(), forward=forward)
    torch.autograd.Variable._execution_engine.queue_callback(lambda: log.add(number=number, end={}))


def look_inside_python_functions() -> None:
    """torch's functions in Python would hand themselves to the mode, which then sees none of their calls."""

    def without_mode(test: Callable[..., bool]) -> Callable[..., bool]:
        def ask(*values: Any) -> bool:
            if torch._C._len_torch_function_stack() != 1:
                return test(*values)
            with torch.overrides._pop_mode_temporarily():
                return test(*values)

        return ask

    for module in (torch.nn.functional, torch.functional, torch._tensor):
        for name in ("has_torch_function", "has_torch_function_unary", "has_torch_function_variadic"):
            if hasattr(module, name):
                setattr(module, name, without_mode(getattr(module, name)))


def begin() -> None:
    mode = Called if os.environ["CRASHRATE_OPERATOR_LEVEL"] == "function" else Dispatched
    if mode is Called:
        look_inside_python_functions()
    call_before(torch, "compile", lambda *_: open(f"{FOLDER}/compiled", "w").close())
    enter_in_every_thread(mode)
