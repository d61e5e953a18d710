"""Looks for NaNs in what each torch operator writes."""

from __future__ import annotations

import atexit
import functools
import sys
import threading
from typing import Any, Callable, Container, NamedTuple, Sequence

import torch
from crashrate_calls import PLAIN_TYPES, LightMode, is_capturing
from crashrate_hooks import Place, call_before, enter_in_every_thread, users_place
from crashrate_origins import Step, layout_of
from crashrate_writers import (
    CLEAN,
    flag_of,
    floats_in,
    has_own_dispatch,
    is_plainly_clean,
    note_reading,
    note_sink,
    note_writer,
    origins,
    source_of,
    writer_of,
)
from torch import Tensor
from torch.nn import Parameter
from torch.utils._python_dispatch import _get_current_dispatch_mode, _pop_mode_temporarily

# These never make a NaN.
MOVING = {
    *("clone", "copy", "_to_copy", "cat", "stack", "index", "index_select", "gather", "embedding", "where"),
    *("relu", "threshold_backward", "max_pool2d_with_indices", "select_backward", "slice_backward", "neg"),
}
next_node_number = torch._C._autograd._get_sequence_nr
current_node = torch._C._current_autograd_node
other_modes = torch._C._len_torch_dispatch_stack
ACCUMULATING = torch._C._functions.AccumulateGrad
ENGINE = "/torch/autograd/graph.py"

# By the number of a step of the backward pass, the thread that made it, and where.
forwards: list[tuple[int, int, Place]] = [(-1, 0, {})] * (1 << 16)


class Kind(NamedTuple):
    handle: Callable[..., Any] | None  # None for a view.
    only_moves: bool = False
    is_copy: bool = False
    written: Sequence[tuple[int, str]] = ()  # The arguments that it writes to.
    unread: Container[int | str] = ()
    statistics: Sequence[int] = ()  # Those that it updates, though its schema does not say so.


def kind_of(operator: Any) -> Kind:
    # A collective's result is not there yet as it returns.
    if not isinstance(operator, torch._ops.OpOverload) or "c10d" in operator.namespace:
        return Kind(run_unseen)
    arguments = operator._schema.arguments
    name = operator._schema.name.partition("::")[2].rstrip("_")
    if name in HANDLERS:
        return Kind(HANDLERS[name])
    is_view = operator.is_view or name == "_unsafe_view" or torch.Tag.inplace_view in operator.tags
    # Under inference_mode, an operator such as `to` comes whole, and may or may not be a view.
    if is_view and not operator.has_kernel_for_dispatch_key(torch._C.DispatchKey.CompositeImplicitAutograd):
        return Kind(None)
    written = [
        (at, one.name) for at, one in enumerate(arguments) if one.alias_info and one.alias_info.is_write
    ]
    unread: list[int | str] = [0] if name == "copy" else [one.name for one in arguments if one.is_out]
    is_forward = "backward" not in name
    statistics = [at for at, one in enumerate(arguments) if is_forward and one.name.startswith("running_")]
    handle = run_writing if written or statistics else run_fresh
    return Kind(handle, name in MOVING, name in ("copy", "_to_copy", "to"), written, unread, statistics)


def is_called_by_autograd() -> bool:
    """And not by a function in Python that it has called, such as a hook or a checkpoint."""
    frame: Any = sys._getframe()
    while frame is not None and frame.f_code.co_name != "__torch_dispatch__":
        frame = frame.f_back
    frame = frame and frame.f_back
    while frame is not None and "/torch/_dynamo/" in frame.f_code.co_filename:
        frame = frame.f_back
    return frame is None or frame.f_code.co_filename.endswith(ENGINE)


def call_of(operator: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
    layouts = []
    for key, value in (*enumerate(args), *kwargs.items()) if kwargs else enumerate(args):
        if type(value) in PLAIN_TYPES:
            layouts.append((key, layout_of(value)))
        elif type(value) is list and value and type(value[0]) in PLAIN_TYPES:
            layouts += [(key, layout_of(one)) for one in value[:8] if type(one) in PLAIN_TYPES]
    node = current_node()
    if node is None:
        return operator, layouts, users_place(), False
    is_formula = is_called_by_autograd()
    is_backward = is_formula or not torch.is_grad_enabled()
    place = {} if is_formula else users_place(ENGINE)
    if is_backward and not place:
        number, _, forward = forwards[node._sequence_nr() % len(forwards)]
        place = forward if number == node._sequence_nr() else {}
    return operator, layouts, place, is_backward


def note_forward(number: int) -> None:
    """Each thread counts for itself, so a number that two have used stands for neither."""
    known, owner, _ = forwards[number % len(forwards)]
    thread = threading.get_ident()
    is_shared = known == number and owner != thread
    forwards[number % len(forwards)] = (number, 0, {}) if is_shared else (number, thread, users_place())


def note_gradient(tensors: Sequence[Any]) -> None:
    for tensor in floats_in(tensors):
        if (source := source_of(tensor)) is not CLEAN:
            origins.add(Step(None, [source], sink=("gradient", {})))


def inputs_of(kind: Kind, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Sequence[Any]:
    if not (kwargs or kind.unread):
        return args
    return [value for key, value in (*enumerate(args), *kwargs.items()) if key not in kind.unread]


def run_fresh(operator: Any, kind: Kind, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Its inputs stay as they are, so on the CPU they need a look only once it has given a NaN."""
    result = operator._op(*args, **kwargs)
    if (kind.is_copy or not is_plainly_clean(result)) and (outputs := floats_in([result])):
        inputs = floats_in(inputs_of(kind, args, kwargs))
        note_step(operator, kind, args, kwargs, inputs, list(map(source_of, inputs)), outputs)
    return result


def run_writing(operator: Any, kind: Kind, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    inputs = floats_in(inputs_of(kind, args, kwargs))
    sources = list(map(source_of, inputs))
    result = operator._op(*args, **kwargs)
    written = floats_in(args[at] if at < len(args) else kwargs.get(name) for at, name in kind.written)
    statistics = floats_in(args[at] for at in kind.statistics if at < len(args))
    if outputs := (written or floats_in([result])) + statistics:
        note_step(operator, kind, args, kwargs, inputs, sources, outputs, written + statistics)
    return result


def note_step(
    operator: Any,
    kind: Kind,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    inputs: list[Tensor],
    sources: list[Step],
    outputs: list[Tensor],
    written: Sequence[Tensor] = (),
) -> None:
    if kind.only_moves and sources.count(CLEAN) == len(sources):
        flag = False
    else:
        # A copy to the host may still be under way.
        flag = flag_of(inputs if kind.is_copy and outputs[0].is_cpu else outputs)
    if flag is False:
        note_writer(outputs, CLEAN)
        return
    if flag is True and not any(source.origins for source in sources):
        sources += [source_of(one, True) for one in inputs if all(one is not other for other in written)]
    step = Step(flag, sources, call_of(operator, args, kwargs))
    for value in (*args, *kwargs.values()) if kwargs else args:
        if type(value) is float and value != value:
            step.call = None  # The program has asked for a NaN.
    for one in inputs:
        step.is_in_model |= type(one) is Parameter or type(one._base) is Parameter
    note_writer(outputs, origins.add(step))
    if parameters := written and [one for one in written if type(one) is Parameter]:
        note_sink(list(parameters), "parameter")
    if type(current_node()) is ACCUMULATING:
        note_gradient(outputs)


def run_blank(operator: Any, _: Kind, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    result = operator(*args, **kwargs)
    blank = Step(False, (), call_of(operator, (), {}))
    blank.is_blank, blank.origins = True, (blank,)
    note_writer(floats_in([result]), blank)
    return result


def run_filling(operator: Any, _: Kind, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Other code, such as a kernel in Triton, often writes into the result, so its first use looks."""
    result = operator(*args, **kwargs)
    note_writer(floats_in([result]), None)
    return result


def run_unseen(operator: Any, _: Kind, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    note_writer(floats_in(args), None)
    return operator(*args, **kwargs)


def run_detach(operator: Any, _: Kind, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Autograd keeps a parameter's first gradient in this way."""
    if type(current_node()) is ACCUMULATING and not is_plainly_clean(args[0]):
        note_gradient(args[:1])
    return operator._op(*args, **kwargs)


def run_item(operator: Any, _: Kind, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    result = operator(*args, **kwargs)
    if result != result:
        note_sink(floats_in(args), "value", has_nan=True)
    return result


def run_unscale(operator: Any, _: Kind, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    note_sink(floats_in(args[0]), "scaler")
    return operator(*args, **kwargs)


HANDLERS = {
    **dict.fromkeys(("empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided"), run_blank),
    **dict.fromkeys(
        ("zero", "zeros", "zeros_like", "new_zeros", "full", "full_like", "new_full"), run_filling
    ),
    "detach": run_detach,
    "item": run_item,
    "_local_scalar_dense": run_item,
    "_amp_foreach_non_finite_check_and_unscale": run_unscale,
}
kinds: dict[int, Kind] = {}  # By the operator's id, since its own hash is slow.


class Checking(LightMode):
    last_node = -1

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True  # Otherwise nothing would be compiled, and another program would be checked.

    def __torch_dispatch__(
        self, operator: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        kind = kinds.get(id(operator)) or kinds.setdefault(id(operator), kind_of(operator))
        if types and any(map(has_own_dispatch, types)):
            origins.has_unseen_code = True
        if kind.handle is None:
            return operator._op(*args, **kwargs) if kwargs else operator._op(*args)
        # Another mode may trace, and would take in each look.
        if other_modes() or (origins.has_unseen_code and is_capturing()):
            origins.has_unseen_code = True
            return operator(*args, **(kwargs or {}))
        # Autograd makes an operator's step just before the operator gets here. On a GPU, the backward pass
        # shares this mode with a thread that has made none.
        if (number := next_node_number() - 1) != self.last_node and number >= 0:
            self.last_node = number
            note_forward(number)
        return kind.handle(operator, kind, args, kwargs or {})


plain_dispatch = Checking.__torch_dispatch__


def check_parameters(optimizer: Any) -> None:
    parameters = [one for group in optimizer.param_groups for one in group["params"] if one.grad is not None]
    tensors = floats_in(parameters)
    with torch.no_grad():
        flag = False if is_capturing() else flag_of(tensors)
    if flag is not False:
        given = map(writer_of, floats_in([parameters, [one.grad for one in parameters]]))
        call: Any = f"{type(optimizer).__name__}.step", [], users_place(), False
        step = origins.add(Step(flag, [writer for writer in given if writer], call, ("parameter", {})))
        note_writer(tensors, step)


def as_one_operator(step: Callable[..., Any]) -> Callable[..., Any]:
    """An optimizer's many small operators would cost as much to check as all the others."""

    @functools.wraps(step)
    def run(optimizer: Any, *arguments: Any, **keywords: Any) -> Any:
        # A closure is the program's own code.
        is_plain = not (arguments or keywords or torch.compiler.is_compiling())
        if not is_plain or type(_get_current_dispatch_mode()) is not Checking:
            return step(optimizer, *arguments, **keywords)
        with _pop_mode_temporarily():
            result = step(optimizer)
            check_parameters(optimizer)
        return result

    return run


def note_graph(*_: Any) -> None:
    origins.has_unseen_code = True


def note_compile(*_: Any) -> None:
    origins.has_unseen_code = True
    Checking.__torch_dispatch__ = torch.compiler.disable(plain_dispatch)  # type: ignore[method-assign]


def begin() -> None:
    for name in ("tolist", "__repr__"):
        call_before(Tensor, name, lambda tensor, *_: note_reading(tensor, may_be_blank=False))
    # NumPy may be about to fill it, and a buffer may be saved before it is full.
    for name in ("numpy", "__reduce_ex__"):
        call_before(Tensor, name, lambda tensor, *_: note_reading(tensor, may_be_blank=True))
    call_before(torch, "compile", note_compile)
    call_before(torch.cuda.CUDAGraph, "capture_begin", note_graph)
    wrap_step = torch.optim.Optimizer.profile_hook_step
    torch.optim.Optimizer.profile_hook_step = staticmethod(lambda step: wrap_step(as_one_operator(step)))
    atexit.register(origins.settle_all)
    enter_in_every_thread(Checking)
