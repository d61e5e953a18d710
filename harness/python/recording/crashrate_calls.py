"""Writes down a call of a torch operator, in the form that model/operator_call.h reads. It keeps no values of
a tensor, except the least and the greatest of its integers, and whether it has a NaN or an infinity."""

from __future__ import annotations

import collections
import functools
import itertools
import math
import sys
from typing import Any, Callable, Dict

import torch
from crashrate_hooks import users_place
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils._python_dispatch import TorchDispatchMode

Record = Dict[str, Any]
PLAIN_TYPES = (torch.Tensor, torch.nn.Parameter)
INTEGER_TYPES = (torch.long, torch.int, torch.short, torch.int8, torch.uint8, torch.bool)
ORDERED_TYPES = (*INTEGER_TYPES, torch.half, torch.bfloat16, torch.float, torch.double)


def flag(phrase: str, name: str, usual: bool, cpp: str) -> tuple[Callable[[], bool], Record]:
    """`name` is an attribute, or else a function that reads the setting and the name of one that sets it."""
    other = not usual
    reader, _, setter = name.partition(" ")
    owner, _, attribute = reader.rpartition(".")
    holder = functools.reduce(getattr, owner.split(".")[1:], torch)
    record = {
        "phrase": phrase,
        "python": f"{owner}.{setter}({other})" if setter else f"{name} = {other}",
        "cpp": f"at::globalContext().{cpp.format(str(other).lower())};",
    }
    if setter:
        return (lambda: getattr(holder, attribute)() == other), record
    return (lambda: getattr(holder, attribute) == other), record


FLAGS = [
    flag("deterministic cuDNN", "torch.backends.cudnn.deterministic", False, "setDeterministicCuDNN({})"),
    flag("cuDNN's benchmark mode", "torch.backends.cudnn.benchmark", False, "setBenchmarkCuDNN({})"),
    flag("cuDNN off", "torch.backends.cudnn.enabled", True, "setUserEnabledCuDNN({})"),
    flag("TF32 off in cuDNN", "torch.backends.cudnn.allow_tf32", True, "setAllowTF32CuDNN({})"),
    flag("TF32 in cuBLAS", "torch.backends.cuda.matmul.allow_tf32", False, "setAllowTF32CuBLAS({})"),
    flag("oneDNN off", "torch.backends.mkldnn.enabled", True, "setUserEnabledMkldnn({})"),
    flag(
        "deterministic algorithms",
        "torch.are_deterministic_algorithms_enabled use_deterministic_algorithms",
        False,
        "setDeterministicAlgorithms({}, false)",
    ),
    flag(
        "flash attention off",
        "torch.backends.cuda.flash_sdp_enabled enable_flash_sdp",
        True,
        "setSDPUseFlash({})",
    ),
    flag(
        "efficient attention off",
        "torch.backends.cuda.mem_efficient_sdp_enabled enable_mem_efficient_sdp",
        True,
        "setSDPUseMemEfficient({})",
    ),
]
FIRST_THREADS = torch.get_num_threads()


def settings() -> list[Record]:
    found = []
    for is_set, record in FLAGS:
        try:
            found += [record] if is_set() else []
        except (
            RuntimeError
        ):  # torch refuses to say whether TF32 is on, once its newer switches have been used.
            continue
    if (threads := torch.get_num_threads()) != FIRST_THREADS:
        code = f"set_num_threads({threads})"
        found.append({"phrase": f"{threads} threads", "python": f"torch.{code}", "cpp": f"at::{code};"})
    for device in ("cpu", "cuda") if torch._C._is_any_autocast_enabled() else ():
        if torch.is_autocast_enabled(device):
            dtype = torch.get_autocast_dtype(device)
            kind, short = f"at::k{device.upper()}", "at::kHalf" if dtype == torch.half else "at::kBFloat16"
            found.append(
                {
                    "phrase": f"autocast to {str(dtype)[len('torch.') :]}",
                    "python": f'torch.autocast("{device}", {dtype}).__enter__()',
                    "cpp": f"at::autocast::set_autocast_enabled({kind}, true); "
                    f"at::autocast::set_autocast_dtype({kind}, {short});",
                }
            )
    return found


class Storages:
    """Numbers the latest storages. A weak reference keeps a new one from getting an old one's address."""

    def __init__(self) -> None:
        self.known: collections.OrderedDict[int, tuple[int, StorageWeakRef]] = collections.OrderedDict()
        self.numbers = itertools.count(1)

    def number_of(self, tensor: torch.Tensor) -> int:
        storage = tensor.untyped_storage()
        entry = self.known.pop(storage._cdata, None) or (next(self.numbers), StorageWeakRef(storage))
        self.known[storage._cdata] = entry
        if len(self.known) > 4096:
            self.known.popitem(last=False)
        return entry[0]


storages = Storages()


class LightMode(TorchDispatchMode):
    supports_higher_order_operators = True

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # That would import Dynamo, which takes as long as torch.


def is_plain(tensor: torch.Tensor) -> bool:
    return (
        type(tensor) in PLAIN_TYPES
        and tensor.layout == torch.strided
        and not (tensor.is_nested or tensor.is_quantized or tensor.is_meta)
        and torch._C._has_storage(tensor)
    )


def is_capturing() -> bool:
    return bool(torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing())


def tensor_record(tensor: torch.Tensor, with_range: bool) -> Record:
    record = {
        "shape": tensor.shape,
        "strides": tensor.stride(),
        "offset": tensor.storage_offset(),
        "dtype": str(tensor.dtype)[len("torch.") :],
        "device": "cuda" if tensor.is_cuda and tensor.device.index == 0 else str(tensor.device),
        "storage": storages.number_of(tensor),
        "requires_grad": tensor.requires_grad,
    }
    if with_range and tensor.dtype in ORDERED_TYPES and tensor.numel() > 0 and not is_capturing():
        ends = [end.item() for end in torch.aminmax(tensor.detach())]
        if not tensor.is_floating_point():
            record["range"] = [int(end) for end in ends]
        elif odd := [end for end in ends if not math.isfinite(end)]:
            record["non_finite"] = str(odd[0])
    return record


def value_record(value: Any, with_range: bool = True) -> Record:
    if value is None or isinstance(value, torch.Generator):
        return {"kind": "none"}
    if isinstance(value, torch.Tensor) and is_plain(value):
        return {"kind": "tensor", "tensor": tensor_record(value, with_range)}
    for kind, types in (
        ("truth", bool),
        ("integer", int),
        ("real", float),
        ("text", str),
        ("device", torch.device),
    ):
        if isinstance(value, types):
            return {"kind": kind, "text": str(value)}
    if isinstance(value, (torch.dtype, torch.layout, torch.memory_format)):
        return {"kind": "constant", "text": str(value)[len("torch.") :]}
    is_tensor = isinstance(value, torch.Tensor)
    return {
        "kind": "unknown",
        "text": "a tensor that is not dense and plain" if is_tensor else type(value).__name__,
    }


def given_record(value: Any, length: int | None) -> Record:
    """One number may stand for a list of a fixed length."""
    value = [value] * length if length and isinstance(value, int) else value
    is_list = isinstance(value, (list, tuple))
    values = value if is_list else [value]
    # An optimizer passes all the parameters at once.
    return {"is_list": is_list, "values": [value_record(one, with_range=len(values) <= 8) for one in values]}


@functools.lru_cache(maxsize=None)
def parameters_of(operator: Any) -> list[tuple[Record, int | None]]:
    found = []
    for parameter in operator._schema.arguments:
        record = {
            "name": parameter.name,
            "type": str(parameter.real_type),
            "is_keyword": parameter.kwarg_only,
        }
        if parameter.has_default_value():
            record["usual"] = given_record(parameter.default_value, parameter.N)
        record["is_symbolic"] = f"SymInt[{parameter.N or ''}]? {parameter.name}" in str(operator._schema)
        found.append((record, parameter.N))
    return found


def call_record(operator: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Record:
    records = []
    for index, (parameter, length) in enumerate(parameters_of(operator)):
        name = parameter["name"]
        name = "input" if name == "self" and "input" in keywords else name
        if index < len(arguments) or name in keywords:
            given = given_record(arguments[index] if index < len(arguments) else keywords[name], length)
        else:
            given = parameter["usual"]
        records.append({**parameter, "given": given})
    schema = operator._schema
    module = operator.namespace if operator.namespace != "aten" and operator.namespace in sys.modules else ""
    returns = "tuple" if len(schema.returns) > 1 else "one"
    return {
        "name": schema.name,
        "overload": schema.overload_name,
        "module": module,
        "arguments": records,
        "returns": "list" if schema.returns and str(schema.returns[0].type).startswith("List") else returns,
        "settings": settings(),
        **users_place(),
    }


def save_values(arguments: Any, start: str) -> None:
    """Writes each tensor into a file that ends in the number of its storage. The rest of that is zeros."""
    for tensor in torch.utils._pytree.tree_flatten(arguments)[0]:
        if not isinstance(tensor, torch.Tensor) or not is_plain(tensor) or tensor.numel() == 0:
            continue
        # A copy cannot write to an element that is repeated.
        shape = [size if step else 1 for size, step in zip(tensor.shape, tensor.stride())]
        layout = shape, tensor.stride(), tensor.storage_offset()
        extent = tensor.storage_offset() + sum((size - 1) * step for size, step in zip(*layout[:2])) + 1
        saved = torch.from_file(f"{start}{storages.number_of(tensor)}", True, extent, dtype=tensor.dtype)
        saved.as_strided(*layout).copy_(tensor.detach().as_strided(*layout))
