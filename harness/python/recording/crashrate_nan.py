"""Looks for NaNs in what each torch operator writes. CRASHRATE_CHECK_NAN starts the path of its answer."""

from __future__ import annotations

import atexit
import functools
import os
from typing import Any, Callable, Container, Iterable, Sequence, NamedTuple

import torch
from crashrate_calls import LightMode, is_capturing
from crashrate_hooks import Place, call_before, enter_in_every_thread, users_place
from crashrate_origins import Origins, Step, layout_of
from torch import Tensor
from torch.nn import Parameter
from torch.utils._python_dispatch import _get_current_dispatch_mode, _pop_mode_temporarily

STRIDED = torch.strided
FLOATS = {torch.half, torch.bfloat16, torch.float, torch.double, torch.cfloat, torch.cdouble}
# These never make a NaN.
MOVING = {
    *("clone", "copy", "_to_copy", "cat", "stack", "index", "index_select", "gather", "embedding", "where"),
    *("relu", "threshold_backward", "max_pool2d_with_indices", "select_backward", "slice_backward", "neg"),
}
next_node_number = torch._C._autograd._get_sequence_nr
current_node = torch._C._current_autograd_node

CLEAN = Step(False, ())
origins = Origins(os.environ["CRASHRATE_CHECK_NAN"])
# By the number of a step of the backward pass, where its forward was.
forwards: list[tuple[int, Place]] = [(-1, {})] * (1 << 16)


class Kind(NamedTuple):
    handle: Callable[..., Any] | None  # None for a view.
    only_moves: bool = False
    is_copy: bool = False
    written: Sequence[tuple[int, str]] = ()  # The arguments that it writes to.
    unread: Container[int | str] = ()


def kind_of(operator: Any) -> Kind:
    # A collective's result is not there yet as it returns.
    if not isinstance(operator, torch._ops.OpOverload) or "c10d" in operator.namespace:
        return Kind(run_unseen)
    arguments = operator._schema.arguments
    name = operator._schema.name.partition("::")[2].rstrip("_")
    if name in HANDLERS:
        return Kind(HANDLERS[name])
    if operator.is_view or name == "_unsafe_view" or torch.Tag.inplace_view in operator.tags:
        return Kind(None)
    written = [
        (at, one.name) for at, one in enumerate(arguments) if one.alias_info and one.alias_info.is_write
    ]
    unread: list[int | str] = [0] if name == "copy" else [one.name for one in arguments if one.is_out]
    return Kind(run_checked, name in MOVING, name in ("copy", "_to_copy"), written, unread)


def floats_in(values: Iterable[Any]) -> list[Tensor]:
    found = []
    for value in values:
        kind = type(value)
        if kind is Tensor or kind is Parameter:
            is_dense = value.dtype in FLOATS and value.layout is STRIDED and not value.is_nested
            if is_dense and not value.is_meta and value.numel():
                found.append(value)
        elif (kind is list or kind is tuple) and value and type(value[0]) is not int:
            found += floats_in(value)
    return found


def flag_of(tensors: list[Tensor]) -> Any:
    on_gpu = []
    for tensor in tensors:
        if tensor.is_cuda:
            on_gpu.append(tensor)
        # A sum is the quickest look, but infinities of both signs give a NaN too.
        elif (total := tensor.sum().item()) != total and tensor.isnan().any().item():
            return True
    if not on_gpu:
        return False
    if len(on_gpu) == 1 and not on_gpu[0].is_complex():
        return on_gpu[0].max()
    sizes = torch._foreach_norm(on_gpu, 1)
    return torch.stack([size.to(sizes[0].device) for size in sizes]).max()


def writer_of(tensor: Tensor) -> Step | None:
    return getattr(tensor.untyped_storage(), "crashrate_writer", None)


def source_of(tensor: Tensor, is_doubted: bool = False) -> Step:
    """A view need not have the NaNs of its storage, and other code may have written to that."""
    writer = writer_of(tensor)
    if writer and not (is_doubted or writer.is_blank or origins.has_seen_nan or origins.has_unseen_code):
        return writer
    flag = flag_of([tensor])
    step = CLEAN if flag is False else origins.add(Step(flag, [writer] if writer else []))
    if writer is None and tensor.nbytes >= tensor.untyped_storage().nbytes():
        note_writer([tensor], step)
    return step


def note_writer(tensors: list[Tensor], step: Step | None) -> None:
    for tensor in tensors:
        storage: Any = tensor.untyped_storage()
        earlier = getattr(storage, "crashrate_writer", None)
        if tensor.nbytes >= storage.nbytes() or (step is not CLEAN and earlier in (None, CLEAN)):
            storage.crashrate_writer = step
        elif earlier and step and step is not CLEAN:
            storage.crashrate_writer = origins.add(Step(None, [earlier, step]))


def call_of(operator: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
    layouts = [
        (key, layout_of(one))
        for key, value in (*enumerate(args), *kwargs.items())
        for one in (value[:8] if isinstance(value, list) else [value])
        if type(one) in (Tensor, Parameter) and one.layout is STRIDED and not one.is_nested
    ]
    node, place = current_node(), users_place()
    is_backward = node is not None and not torch.is_grad_enabled()
    if is_backward:
        number, forward = forwards[node._sequence_nr() % len(forwards)]
        place = forward if number == node._sequence_nr() else {}
    return operator, layouts, place, is_backward


def note_sink(tensors: list[Tensor], what: str, sources: Sequence[Step] = ()) -> None:
    flag = flag_of(tensors)
    if flag is not False or what == "scaler":
        sources = sources or [writer for writer in map(writer_of, tensors) if writer]
        origins.add(Step(flag, sources, sink=(what, users_place() if what == "value" else {})))


def note_gradient(result: Any) -> None:
    if type(current_node()) is torch._C._functions.AccumulateGrad:
        for tensor in floats_in([result]):
            if (source := source_of(tensor)) is not CLEAN:
                origins.add(Step(None, [source], sink=("gradient", {})))


def note_reading(tensor: Tensor, is_shared: bool = False) -> None:
    with torch._C._DisableTorchDispatch(), torch.no_grad():
        for one in floats_in([tensor]):
            writer = writer_of(one)
            if not (is_shared and writer and writer.is_blank):  # NumPy may be about to fill it.
                note_sink([one], "value")


def run_checked(operator: Any, kind: Kind, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    values: Sequence[Any] = args
    if kwargs or kind.unread:
        values = [value for key, value in (*enumerate(args), *kwargs.items()) if key not in kind.unread]
    inputs = floats_in(values)
    sources = list(map(source_of, inputs))
    result = operator(*args, **kwargs)
    written: list[Tensor] = []
    if kind.written:
        written = floats_in(args[at] if at < len(args) else kwargs.get(name) for at, name in kind.written)
    outputs = written or floats_in([result])
    if not outputs:
        return result
    if kind.only_moves and sources.count(CLEAN) == len(sources):
        flag = False
    else:
        # A copy to the host may still be under way.
        flag = flag_of(inputs if kind.is_copy and outputs[0].is_cpu else outputs)
    if flag is False:
        note_writer(outputs, CLEAN)
        return result
    if flag is True and not any(source.origins for source in sources):
        sources += [source_of(one, True) for one in inputs if all(one is not other for other in written)]
    is_asked_for = any(type(value) is float and value != value for value in values)
    call = None if is_asked_for else call_of(operator, args, kwargs)
    note_writer(outputs, origins.add(Step(flag, sources, call)))
    if parameters := [one for one in written if type(one) is Parameter]:
        note_sink(parameters, "parameter")
    note_gradient(result)
    return result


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
    note_gradient(args[0])
    return operator(*args, **kwargs)


def run_item(operator: Any, _: Kind, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    result = operator(*args, **kwargs)
    if result != result:
        note_sink(floats_in(args), "value")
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
    "_local_scalar_dense": run_item,
    "_amp_foreach_non_finite_check_and_unscale": run_unscale,
}
kinds: dict[int, Kind] = {}  # By the operator's id, since its own hash is slow.


class Checking(LightMode):
    last_node = 0

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True  # Otherwise nothing would be compiled, and another program would be checked.

    def __torch_dispatch__(
        self, operator: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        kind = kinds.get(id(operator)) or kinds.setdefault(id(operator), kind_of(operator))
        if types and kind.handle is not run_unseen and any(one is not Tensor for one in types):
            return NotImplemented  # The subclass calls operators on plain tensors.
        if kind.handle is None or (origins.has_unseen_code and is_capturing()):
            return operator(*args, **(kwargs or {}))
        # Autograd makes an operator's step just before the operator gets here.
        if (number := next_node_number() - 1) != self.last_node:
            self.last_node = number
            forwards[number % len(forwards)] = number, users_place()
        return kind.handle(operator, kind, args, kwargs or {})


plain_dispatch = Checking.__torch_dispatch__


def check_parameters(optimizer: Any) -> None:
    parameters = [one for group in optimizer.param_groups for one in group["params"] if one.grad is not None]
    with torch.no_grad():
        flag = False if is_capturing() else flag_of(floats_in(parameters))
    if flag is not False:
        given = map(writer_of, floats_in([parameters, [one.grad for one in parameters]]))
        call: Any = f"{type(optimizer).__name__}.step", [], users_place(), False
        step = origins.add(Step(flag, [writer for writer in given if writer], call, ("parameter", {})))
        note_writer(floats_in(parameters), step)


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
    for name in ("tolist", "__repr__", "__reduce_ex__"):
        call_before(Tensor, name, lambda tensor, *_: note_reading(tensor))
    call_before(Tensor, "numpy", lambda tensor: note_reading(tensor, is_shared=True))
    call_before(torch, "compile", note_compile)
    call_before(torch.cuda.CUDAGraph, "capture_begin", note_graph)
    wrap_step = torch.optim.Optimizer.profile_hook_step
    torch.optim.Optimizer.profile_hook_step = staticmethod(lambda step: wrap_step(as_one_operator(step)))
    atexit.register(origins.settle_all)
    enter_in_every_thread(Checking)
