"""Keeps, on each storage, the step that last wrote it. CRASHRATE_CHECK_NAN starts the path of the answer."""

from __future__ import annotations

import os
from typing import Any, Iterable

import torch
from crashrate_hooks import users_place
from crashrate_origins import Origins, Step
from torch import Tensor
from torch.nn import Parameter

FLOATS = {torch.half, torch.bfloat16, torch.float, torch.double, torch.cfloat, torch.cdouble}
FEW = 2048
CLEAN = Step(False, ())
origins = Origins(os.environ["CRASHRATE_CHECK_NAN"])


def has_own_dispatch(kind: Any) -> bool:
    return kind.__torch_dispatch__ not in (Tensor.__torch_dispatch__, torch._C._disabled_torch_dispatch_impl)


def floats_in(values: Iterable[Any]) -> list[Tensor]:
    """Those that have memory to look at."""
    found = []
    for value in values:
        kind = type(value)
        if kind is Tensor or kind is Parameter or (issubclass(kind, Tensor) and not has_own_dispatch(kind)):
            try:
                has_floats = value.dtype in FLOATS and not value.is_nested and value.numel()
                if has_floats and value.untyped_storage().data_ptr():
                    found.append(value)
            except (RuntimeError, ValueError):  # It is sparse, lazy, or a wrapper of torch.func's.
                continue
        elif (kind is list or kind is tuple) and value and type(value[0]) is not int:
            found += floats_in(value)
    return found


def has_nan_on_cpu(tensor: Tensor) -> bool:
    if tensor.numel() <= FEW:
        return not tensor.equal(tensor)  # It makes no tensor, which is most of the cost of a small look.
    # A sum is the quickest look at many numbers, but infinities of both signs give a NaN too.
    return bool((total := tensor.sum().item()) != total and tensor.isnan().any().item())


def is_plainly_clean(value: Any) -> bool:
    """The usual case, in as few calls as can be."""
    is_dense = type(value) is Tensor and value.is_cpu and value.layout is torch.strided
    if not is_dense or value.is_nested or not value.data_ptr():
        return False
    return value.dtype not in FLOATS or not has_nan_on_cpu(value)


def flag_of(tensors: list[Tensor]) -> Any:
    on_gpu = []
    for tensor in tensors:
        if tensor.is_cuda:
            on_gpu.append(tensor)
        elif has_nan_on_cpu(tensor):
            return True
    if not on_gpu:
        return False
    if len(on_gpu) == 1 and not on_gpu[0].is_complex():
        return [on_gpu[0].max()]
    return list(torch._foreach_norm(on_gpu, 1))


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
        elif earlier and earlier.origins and earlier.origins[0].is_operator():
            # This may have written over the last of its NaNs.
            whole = tensor.as_strided([storage.nbytes() // tensor.element_size()], [1], 0)
            storage.crashrate_writer = origins.add(Step(flag_of([whole]), [earlier, step or CLEAN]))
        elif earlier and step and step is not CLEAN:
            storage.crashrate_writer = origins.add(Step(None, [earlier, step]))


def note_sink(tensors: list[Tensor], what: str, has_nan: bool = False) -> None:
    flag = has_nan or flag_of(tensors)
    if flag is not False or what == "scaler":
        writers = [writer for writer in map(writer_of, tensors) if writer]
        origins.add(Step(flag, writers, sink=(what, users_place() if what == "value" else {})))


def note_reading(tensor: Tensor, may_be_blank: bool) -> None:
    if torch._C._len_torch_dispatch_stack() > 1 or torch._C._are_functorch_transforms_active():
        return  # A look would be traced or transformed.
    with torch._C._DisableTorchDispatch(), torch._C.DisableTorchFunction(), torch.no_grad():
        for one in floats_in([tensor]):
            writer = writer_of(one)
            if not (may_be_blank and writer and writer.is_blank):
                note_sink([one], "value")
