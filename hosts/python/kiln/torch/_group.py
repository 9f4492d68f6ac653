"""Runs one group of an FX graph's nodes in Kiln."""

import ctypes
import logging
import weakref
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch.nn import Parameter

from kiln import _native
from kiln.torch._builder import Description
from kiln.torch._nodes import DTYPE_NUMBERS

Tensors = tuple[torch.Tensor, ...]

_logger = logging.getLogger("kiln")

# Kiln borrows PyTorch's threads. They spin after each op, and would take the cores from others.
_OPENMP_PARALLEL = 0
if torch.backends.openmp.is_available():
    _function = ctypes.CDLL(torch._C.__file__).GOMP_parallel
    _OPENMP_PARALLEL = ctypes.cast(_function, ctypes.c_void_p).value or 0


class _Session(NamedTuple):
    handle: "_native.Handle"
    fed: list[int]  # The positions of the inputs that are not constants.
    parameters: list[tuple[int, int]]  # The position and version of each frozen one.
    buffers: list[tuple[int, int, torch.Tensor]]  # Likewise, with the tensor itself.
    watchers: list[weakref.ref[torch.Tensor]]  # They drop the session when a parameter dies.


class Group:
    """Compiles at its first call, when the weights are at hand.

    Dynamo runs one graph for all modules of a kind, so there is a session for each set of frozen
    parameters, for as long as they live. Any other frozen tensor counts as a buffer.

    Weights that turn out to change are thawed: a new session reads them in each call. A buffer
    thaws only the buffers, as it may be a cache or a counter. A parameter thaws everything, since
    training also changes batch norm's statistics, without a new version to show it.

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
        # The first call tells which of the frozen inputs are parameters.
        self._parameters: list[int] = []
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
            return self._freeze(inputs)
        for position, version in session.parameters:
            if inputs[position]._version != version:
                _logger.info("a frozen parameter has changed, so each call now reads all weights")
                return self._compile(inputs, [], [])
        for position, version, tensor in session.buffers:
            if inputs[position] is not tensor or tensor._version != version:
                _logger.info("a frozen buffer has changed, so each call now reads all buffers")
                return self._compile(inputs, self._parameters, [])
        return session

    def _freeze(self, inputs: Tensors) -> _Session:
        if not self._sessions:
            self._parameters = [i for i in self._frozen if isinstance(inputs[i], Parameter)]
        others = sorted({*self._frozen} - {*self._parameters})
        buffers = [i for i in others if _has_version(inputs[i])]
        return self._compile(inputs, self._parameters, buffers)

    def _compile(self, inputs: Tensors, parameters: list[int], buffers: list[int]) -> _Session:
        """The inputs at these positions become constants."""
        constants = {i: self._arrange(inputs, i) for i in parameters + buffers}
        graph, _ = self._description.build(constants)
        sessions, key = self._sessions, self._key(inputs)

        def drop_session(_parameter: object) -> None:
            sessions.pop(key, None)

        sessions[key] = session = _Session(
            handle=_native.create_from_graph(graph, self._threads, self._flags),
            fed=[i for i in range(len(inputs)) if i not in constants],
            parameters=[(i, inputs[i]._version) for i in parameters if _has_version(inputs[i])],
            buffers=[(i, inputs[i]._version, inputs[i]) for i in buffers],
            watchers=[weakref.ref(inputs[i], drop_session) for i in self._parameters],
        )
        return session


def _has_version(tensor: torch.Tensor) -> bool:
    """Nothing counts the writes to a tensor that was made in inference mode."""
    return not tensor.is_inference()
