"""Runs one group of an FX graph's nodes in Kiln."""

import ctypes
import weakref
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch.nn import Parameter

from kiln import _native
from kiln._torch_builder import Description
from kiln._torch_nodes import DTYPE_NUMBERS

Tensors = tuple[torch.Tensor, ...]

# Takes a shape, strides and a type, in a third of the time of torch.empty_strided.
allocate = torch._C._dynamo.guards._empty_strided_cpu

# Kiln borrows PyTorch's threads. They spin after each op, and would take the cores from others.
_OPENMP_PARALLEL = 0
if torch.backends.openmp.is_available():
    _function = ctypes.CDLL(torch._C.__file__).GOMP_parallel
    _OPENMP_PARALLEL = ctypes.cast(_function, ctypes.c_void_p).value or 0


class _Session(NamedTuple):
    handle: "_native.Handle"
    fed: list[int]  # The positions of the inputs that are not constants.
    buffers: list[tuple[int, torch.Tensor, int]]  # The position, tensor and version of each.
    watchers: list[weakref.ref[torch.Tensor]]  # They drop the session when a parameter dies.


class Group:
    """Compiles at its first call, when the weights are at hand.

    Dynamo runs one graph for all modules of a kind, so there is a session for each set of frozen
    parameters, for as long as they live. Any other frozen tensor counts as a buffer. Another graph
    may write or replace one, as it does a cache or a counter, and the buffers then thaw.

    Args:
        frozen: The positions of the inputs that become constants.
        orders: For each input, the order of axes in which the description takes it.
    """

    def __init__(
        self, description: Description, frozen: list[int], orders: list[Sequence[int]], flags: str
    ) -> None:
        self._description, self._frozen, self._flags = description, frozen, flags
        self._orders = {i: order for i, order in enumerate(orders) if [*order] != sorted(order)}
        self._threads = torch.get_num_threads()
        self._parameters: list[
            int
        ] = []  # The first call tells which of the frozen inputs they are.
        self._sessions: dict[tuple[int, ...], _Session] = {}  # By the identities of the parameters.

    def run(self, inputs: Tensors, outputs: Tensors) -> None:
        session = self._sessions.get(())
        if session is None or self._frozen or self._orders:
            session = self._session_for(inputs)
            inputs = tuple([self._arrange(inputs, position) for position in session.fed])
        _native.run_tensors(
            session.handle, inputs, outputs, DTYPE_NUMBERS, _OPENMP_PARALLEL, self._threads
        )

    def _arrange(self, inputs: Tensors, position: int) -> torch.Tensor:
        tensor = inputs[position]
        return tensor.permute(self._orders[position]) if position in self._orders else tensor

    def _key(self, inputs: Tensors) -> tuple[int, ...]:
        return tuple([id(inputs[position]) for position in self._parameters])

    def _session_for(self, inputs: Tensors) -> _Session:
        session = self._sessions.get(self._key(inputs))
        if session is None:
            if not self._sessions:
                self._parameters = [i for i in self._frozen if isinstance(inputs[i], Parameter)]
            others = sorted({*self._frozen} - {*self._parameters})
            # A tensor that was made in inference mode has no version to tell that it changed.
            return self._compile(inputs, [i for i in others if not inputs[i].is_inference()])
        for position, tensor, version in session.buffers:
            if inputs[position] is not tensor or tensor._version != version:
                return self._compile(inputs, [])
        return session

    def _compile(self, inputs: Tensors, buffers: list[int]) -> _Session:
        constants = {i: self._arrange(inputs, i) for i in self._parameters + buffers}
        graph, _ = self._description.build(constants)
        sessions, key = self._sessions, self._key(inputs)
        sessions[key] = session = _Session(
            _native.create_from_graph(graph, self._threads, self._flags),
            [i for i in range(len(inputs)) if i not in constants],
            [(i, inputs[i], inputs[i]._version) for i in buffers],
            [weakref.ref(inputs[i], lambda _: sessions.pop(key, None)) for i in self._parameters],
        )
        return session
