"""A stand-in for CUDA cards, with which a machine without one takes the code's CUDA branches.

The numbers are real, since the CPU computes them. Each tensor's storage is tagged with the card
that it is said to be on, and CUDA's rules are enforced: an operation that mixes devices is refused,
and so is `.numpy()` of a tensor on a card. Each wait of the host for a card is counted.
The stand-in knows nothing of CUDA's kernels, rounding, memory or speed.

    with stand_in(2) as cards:
        ...
    cards.waits.total()
"""

import re
import sys
from collections import Counter
from contextlib import contextmanager, nullcontext

import accelerate.utils.modeling
import peft.utils.save_and_load
import pytest
import safetensors.torch
import torch
import torch.utils._device
import torch.utils.checkpoint
import transformers.modeling_utils
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

import worldprobe.lm  # noqa: F401 (bitsandbytes must be imported before there is a card)

HOST = -1
ANYWHERE = -2
"""The tag of a tensor that torch made from nothing inside another operation."""
MEMORY = 80 * 2**30

_FACTORIES = (
    *("tensor", "as_tensor", "zeros", "ones", "empty", "full", "arange", "eye", "linspace"),
    *("logspace", "rand", "randn", "randint", "randperm"),
    *("zeros_like", "ones_like", "empty_like", "full_like"),
)
_FACTORY_METHODS = ("new_tensor", "new_zeros", "new_ones", "new_empty", "new_full")
_INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}
_READS = {"_local_scalar_dense", "item", "is_nonzero", "nonzero", "equal", "masked_select"}
_real_device, _real_to = Tensor.device.__get__, Tensor.to
_real_numpy, _real_tolist = Tensor.numpy, Tensor.tolist


def _card_of(tensor):
    return getattr(tensor.untyped_storage(), "_card", HOST)


def _tensors(values):
    for value in values:
        if isinstance(value, list | tuple):
            yield from _tensors(value)
        elif isinstance(value, Tensor) and not value.is_meta:
            yield value


def _caller():
    """The file and line of the innermost code that is neither torch's nor the stand-in's.

    Once another test has imported nnsight, that stands between a caller and torch's `backward`.
    """
    frame = sys._getframe(1)
    while frame.f_back and (
        frame.f_code.co_filename == __file__
        or re.search("/(torch|nnsight)/", frame.f_code.co_filename)
    ):
        frame = frame.f_back
    return f"{'/'.join(frame.f_code.co_filename.split('/')[-2:])}:{frame.f_lineno}"


class _Move(torch.autograd.Function):
    """Copies a tensor to another device, and its gradient back."""

    @staticmethod
    def forward(ctx, tensor, cards, target):
        ctx.cards, ctx.source = cards, _card_of(tensor)
        return cards.tag(tensor.clone(), target)

    @staticmethod
    def backward(ctx, gradient):
        return ctx.cards.tag(gradient.clone(), ctx.source), None, None


class Cards(TorchDispatchMode):
    """Sees every operation of torch, holds it to CUDA's rules, and tags its results."""

    def __init__(self, count):
        super().__init__()
        self.count = count
        self.used = set()
        """The cards that a tensor has been put on."""
        self.waits = Counter()
        """How often the host had to wait for a card, by the line of code that made it."""

    def tag(self, tensor, card):
        tensor.untyped_storage()._card = card
        if card >= 0:
            self.used.add(card)
        return tensor

    def _number(self, device):
        """The tag of a device, or None for `meta`."""
        device = torch.device("cuda", device) if isinstance(device, int) else torch.device(device)
        if device.type != "cuda":
            return HOST if device.type == "cpu" else None
        if (device.index or 0) >= self.count:
            raise RuntimeError("CUDA error: invalid device ordinal")
        return device.index or 0

    def _wait(self):
        self.waits[_caller()] += 1

    def __torch_dispatch__(self, operation, types, arguments=(), named=None):
        named, name = named or {}, operation._schema.name.partition("::")[2]
        if name.startswith(("_foreach", "_fused")):  # torch groups their tensors by device, in C++
            results = operation(*arguments, **named)
            for given, result in zip(arguments[0], results or (), strict=False):
                self.tag(result, _card_of(given))
            return results
        inputs = [*_tensors(arguments), *_tensors(named.values())]
        card = self._common_card(name, arguments, inputs)
        if card >= 0:
            self._hold_to_cuda(name, arguments, named)
        results = operation(*arguments, **named)
        if name != "set_":
            given = {id(tensor.untyped_storage()) for tensor in inputs}
            for result in _tensors([results]):
                if id(result.untyped_storage()) not in given:
                    self.tag(result, card)
        return results

    def _common_card(self, name, arguments, inputs):
        """Only a copy, an index into a card's tensor, and a scalar on the host may cross devices."""
        if name in ("copy_", "set_"):
            inputs = inputs[:1]
        elif name in _INDEXING and _card_of(arguments[0]) >= 0:
            indices = [*_tensors(arguments[1])]
            on_host = {id(index) for index in indices if _card_of(index) == HOST}
            inputs = [tensor for tensor in inputs if id(tensor) not in on_host]
            if on_host or any(index.dtype == torch.bool for index in indices):
                self._wait()
        tags = [(_card_of(tensor), tensor.dim()) for tensor in inputs]
        cards = {card for card, dimensions in tags if dimensions or card != HOST} - {ANYWHERE}
        if len(cards) > 1:
            devices = " and ".join("cpu" if c == HOST else f"cuda:{c}" for c in sorted(cards))
            raise RuntimeError(
                f"Expected all tensors to be on the same device, but {name} at {_caller()} found "
                f"{devices}"
            )
        return cards.pop() if cards else HOST if (HOST, 0) in tags else ANYWHERE

    def _hold_to_cuda(self, name, arguments, named):
        if name in _READS:
            self._wait()
        if named.get("generator") is not None:
            raise RuntimeError("Expected a 'cuda' device type for generator but found 'cpu'")
        if name == "bmm" and arguments[0].shape[2] == 1 and "/probes/" in f"/{_caller()}":
            raise RuntimeError("on a card, torch compiles a Triton kernel for this outer product")

    def to(self, tensor, *arguments, **named):
        """Stands in for `Tensor.to`."""
        copy = named.pop("copy", False)
        if arguments and isinstance(arguments[0], Tensor):
            arguments = (arguments[0].device, arguments[0].dtype, *arguments[1:])
        if arguments and type(arguments[0]) is int:
            arguments = (f"cuda:{arguments[0]}", *arguments[1:])
        if type(named.get("device")) is int:
            named["device"] = f"cuda:{named['device']}"
        device, dtype, non_blocking, form = torch._C._nn._parse_to(*arguments, **named)
        if tensor.is_meta or (device is not None and self._number(device) is None):
            return _real_to(tensor, device=device, dtype=dtype)
        cast = _real_to(tensor, dtype=dtype, copy=copy, memory_format=form or torch.preserve_format)
        if device is None or (target := self._number(device)) == _card_of(cast):
            return cast
        if target == HOST or (_card_of(cast) == HOST and not non_blocking):
            self._wait()
        return _Move.apply(cast, self, target)

    def factory(self, make):
        """Returns a stand-in for a function of torch that makes a tensor on a given device."""
        name = make.__name__
        inherits = name.endswith("_like") or name.startswith("new_") or name == "as_tensor"

        def made(*arguments, **named):
            named.pop("pin_memory", None)
            device, first = named.get("device"), arguments[0] if arguments else None
            card = None if device is None else self._number(device)
            if card is not None:
                named["device"] = "cpu"
            tensor = make(*arguments, **named)
            if tensor.is_meta or "out" in named:
                return tensor
            if tensor is first:
                return tensor if device is None else self.to(tensor, device)
            if card is None:
                card = _card_of(first) if inherits and isinstance(first, Tensor) else HOST
            if card >= 0 and name.endswith("tensor") and not isinstance(first, Tensor):
                self._wait()
                tensor = tensor.clone()  # it may share its memory with a NumPy array
            return self.tag(tensor, card)

        return made

    def tolist(self, tensor):
        if tensor.is_cuda:
            self._wait()
        with _disable_current_modes():
            return _real_tolist(tensor)


def _device(tensor):
    on_card = not tensor.is_meta and _card_of(tensor) >= 0
    return torch.device("cuda", _card_of(tensor)) if on_card else _real_device(tensor)


def _numpy(tensor, **named):
    if tensor.is_cuda:
        raise TypeError(f"can't convert {tensor.device} device type tensor to numpy")
    return _real_numpy(tensor, **named)


def _nothing(*_, **__):
    return 0


def _patch_tensors(patch, cards):
    torch.utils._device._device_constructors()  # torch remembers these, so it must see the real ones
    methods = {
        "device": property(_device),
        "is_cuda": property(lambda tensor: tensor.device.type == "cuda"),
        "to": lambda tensor, *arguments, **named: cards.to(tensor, *arguments, **named),
        "cpu": lambda tensor: cards.to(tensor, "cpu"),
        "cuda": lambda tensor, device=0, **named: cards.to(tensor, device, **named),
        "pin_memory": lambda tensor: tensor,
        "numpy": _numpy,
        "tolist": lambda tensor: cards.tolist(tensor),
    }
    methods |= {name: cards.factory(getattr(Tensor, name)) for name in _FACTORY_METHODS}
    for name, method in methods.items():
        patch.setattr(Tensor, name, method)
    for name in _FACTORIES:
        patch.setattr(torch, name, cards.factory(getattr(torch, name)))


def _patch_cuda(patch, cards):
    idle = ("current_device", "set_device", "synchronize", "empty_cache", "get_device_properties")
    answers = dict.fromkeys([*idle, "memory_reserved", "memory_allocated"], _nothing) | {
        "is_available": lambda: True,
        "device_count": lambda: cards.count,
        "device": lambda *_: nullcontext(),
        "mem_get_info": lambda *_: (MEMORY, MEMORY),
        "max_memory_allocated": lambda card=0: 2**20 * (card in cards.used),
        "get_device_name": lambda *_: "Stand-in",
        "get_device_capability": lambda *_: (8, 0),
        "is_bf16_supported": lambda **_: True,
        "is_current_stream_capturing": lambda: False,
    }
    for name, answer in answers.items():
        patch.setattr(torch.cuda, name, answer)
    start, enabled = torch.autocast.__init__, torch.is_autocast_enabled
    patch.setattr(
        torch.autocast, "__init__", lambda self, device_type, *a, **k: start(self, "cpu", *a, **k)
    )
    patch.setattr(torch, "is_autocast_enabled", lambda *_: enabled("cpu"))
    patch.setattr(torch.utils.checkpoint, "_infer_device_type", lambda *_: "cpu")


def _patch_libraries(patch):
    """These ask the driver directly, or load a file onto a card in compiled code."""

    def load_file(file, device="cpu"):
        return {name: t.to(device) for name, t in safetensors.torch.load_file(file).items()}

    def device_map(*arguments, real=transformers.modeling_utils._get_device_map):
        return {name: f"cuda:{d}" if type(d) is int else d for name, d in real(*arguments).items()}

    sizing = accelerate.utils.modeling
    patch.setenv("HF_DEACTIVATE_ASYNC_LOAD", "1")  # a dispatch mode belongs to one thread
    patch.setattr(peft.utils.save_and_load, "safe_load_file", load_file)
    patch.setattr(transformers.modeling_utils, "_get_device_map", device_map)
    patch.setattr(sizing, "get_torch_accelerator_backend", lambda: ("cuda", torch.cuda))
    patch.setattr(sizing, "get_accelerator_free_memory", lambda *_: MEMORY)
    patch.setattr(sizing, "clear_device_cache", _nothing)


@contextmanager
def stand_in(count=1):
    """Inside it, torch has so many cards. It yields the `Cards`, with their count of waits."""
    cards = Cards(count)
    with pytest.MonkeyPatch.context() as patch:
        _patch_tensors(patch, cards)
        _patch_cuda(patch, cards)
        _patch_libraries(patch)
        with cards:
            yield cards
