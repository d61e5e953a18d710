"""Follows NaNs from the operators that make them to where they matter, and writes the first such into a file,
in the form that model/wrong_result.h reads."""

from __future__ import annotations

import itertools
import json
import os
from typing import Any, Sequence

import torch
from crashrate_hooks import Place

counter = itertools.count()
# By then the scaler has halved its scale more often than any overflow needs.
MOST_SKIPS = 64


class Step:
    """Wrote some tensors. One with no operator only looked at them, and found what something else wrote."""

    __slots__ = (
        "call",
        "flag",
        "is_blank",
        "is_forgiven",
        "is_in_model",
        "number",
        "origins",
        "sink",
        "sources",
    )

    def __init__(self, flag: Any, sources: Sequence[Step], call: Any = None, sink: Any = None) -> None:
        self.flag = flag  # Whether they have a NaN. On a GPU, a list of numbers, one of which is if so.
        # It is None where they have just what the sources have.
        self.sources = sources
        self.call = call  # The operator, the layouts of its inputs, its place, and whether it is in backward.
        self.sink = sink  # What the tensors are to the program, and its place.
        self.origins: Sequence[Step] = ()  # The steps whose NaNs these have.
        self.is_blank = False  # It gave out memory, and wrote nothing.
        self.is_forgiven = False
        self.is_in_model = False  # It has used a parameter; or, for an origin, a step that has its NaN did.
        self.number = next(counter)

    def is_operator(self) -> bool:
        return self.call is not None and not self.is_blank

    def rank(self) -> tuple[bool, bool, int]:
        return self.call is None, self.is_blank, self.number


def layout_of(tensor: torch.Tensor) -> tuple[Any, ...]:
    try:
        return tensor.shape, tensor.stride(), tensor.storage_offset(), tensor.dtype
    except RuntimeError:  # It is nested, or has no strides.
        return ()


def call_record(operator: Any, layouts: list[tuple[Any, Any]], place: Place, is_backward: bool) -> Any:
    arguments = []
    for key, (shape, strides, offset, dtype) in (one for one in layouts if one[1]):
        tensor = {"shape": shape, "strides": strides, "offset": offset, "dtype": str(dtype)[len("torch.") :]}
        name = key if isinstance(key, str) else operator._schema.arguments[key].name
        arguments.append({"name": name, "given": {"values": [{"kind": "tensor", "tensor": tensor}]}})
    name = operator if isinstance(operator, str) else operator._schema.name
    return {"name": name, "arguments": arguments, "is_backward": is_backward, **place}


class Origins:
    """On a GPU, steps wait to be settled, since asking for each flag would stall the host."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.has_seen_nan = False
        self.has_unseen_code = False  # Compiled code or a graph has run, whose operators no mode sees.
        self.waiting: list[Step] = []
        self.streams: dict[tuple[int, int], Any] = {}
        self.sinks: list[Step] = []
        self.skipped: list[Step] = []
        self.skips = 0  # In a row.
        self.written = ""
        self.write()
        os.register_at_fork(after_in_child=self.forget_gpu)

    def forget_gpu(self) -> None:
        """A forked child, such as a loader's worker, cannot use its parent's CUDA, not even to free."""
        self.inherited = self.waiting, self.streams
        self.waiting, self.streams = [], {}

    def add(self, step: Step) -> Step:
        on_gpu = type(step.flag) is list
        if not self.waiting and not on_gpu:
            self.settle(step, step.flag)
            return step
        for number in step.flag if on_gpu else ():
            device = number.get_device()
            key = device, torch._C._cuda_getCurrentRawStream(device)
            if key not in self.streams:
                self.streams[key] = torch.cuda.current_stream(device)
        self.waiting.append(step)
        # A program that has read a NaN may well end at once, and in any way.
        if len(self.waiting) > 4000 or (step.sink and step.flag is True):
            self.settle_all()
        return step

    def settle_all(self) -> None:
        steps, self.waiting = self.waiting, []
        streams, self.streams = self.streams, {}
        # To wait for the whole device could deadlock with another rank.
        for stream in streams.values():
            stream.synchronize()
        groups: dict[Any, list[tuple[Step, torch.Tensor]]] = {}
        for step in steps:
            if type(numbers := step.flag) is list:
                step.flag = False
                for number in numbers:
                    groups.setdefault((number.get_device(), number.dtype), []).append((step, number))
        for group in groups.values():
            with torch._C._DisableTorchDispatch():
                flags = torch.stack([number for _, number in group]).isnan().tolist()
            for (step, _), flag in zip(group, flags):
                step.flag |= flag
        for step in steps:
            self.settle(step, step.flag)

    def settle(self, step: Step, has_nan: bool | None) -> None:
        sources, step.sources = step.sources, ()
        if has_nan is not False:
            given = {origin for source in sources for origin in source.origins}
            step.origins = sorted(given, key=Step.rank)[:8] or ((step,) if has_nan else ())
        for origin in step.origins if step.is_in_model else ():
            origin.is_in_model = True
        self.has_seen_nan |= bool(has_nan)
        has_nan = bool(step.origins)
        if step.sink is None or not (has_nan or self.skipped):
            return
        if step.sink[0] == "scaler":
            self.skips = self.skips + 1 if has_nan else 0
            if self.skips == MOST_SKIPS:
                step.sink = "hopeless", {}
        if step.sink[0] == "scaler":
            self.forgive(step)
        elif has_nan and len(self.sinks) < 1000:
            self.sinks.append(step)
        self.write()

    def forgive(self, check: Step) -> None:
        """The scaler skips a step whose gradients have a NaN. That mends an overflow in the backward pass.
        One in the forward pass is forgiven once a later step is taken."""
        for origin in check.origins or self.skipped:
            origin.is_forgiven = not check.origins or origin.call is None or origin.call[3]
        self.skipped = [*self.skipped[:1000], *check.origins] if check.origins else []
        self.sinks = [sink for sink in self.sinks if sink.sink[0] != "gradient" and self.faults_in(sink)]

    def faults_in(self, sink: Step) -> list[Step]:
        if sink.sink[0] in ("parameter", "hopeless"):
            return list(sink.origins)
        # A program may well print the NaN that stands for a missing value.
        counts_any = sink.sink[0] == "gradient" or self.has_unseen_code
        return [
            one for one in sink.origins if not one.is_forgiven and (counts_any or one.call or one.is_in_model)
        ]

    def write(self) -> None:
        self.sinks = list(filter(self.faults_in, self.sinks[:1])) + self.sinks[1:]
        found: dict[str, Any] = {}
        if self.sinks:
            (reached, place), origins = self.sinks[0].sink, self.faults_in(self.sinks[0])
            call = origins[0].call
            others = {(one.call[0], *one.call[2].values()) for one in origins if one.is_operator()}
            reached = "gradient" if reached == "hopeless" else reached
            found = {"reached": reached, "has_others": len(others) > 1, "is_blank": origins[0].is_blank}
            found.update(place, has_unseen_code=self.has_unseen_code, call=call and call_record(*call))
        if (text := json.dumps(found)) != self.written:
            self.written = text
            with open(f"{self.folder}{os.getpid()}", "w") as file:
                file.write(text)
