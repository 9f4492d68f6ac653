"""Kiln behind ONNX's backend interface. Unlike the rest of the package, this needs `onnx`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx.backend.base import Backend, BackendRep, namedtupledict

from kiln._native import Error
from kiln._session import Session

Inputs = Mapping[str, ArrayLike] | Sequence[ArrayLike] | np.ndarray[Any, Any]


class PreparedModel(BackendRep):
    """A model that is ready to run."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self._results = namedtupledict("Outputs", [port.name for port in session.get_outputs()])

    def run(self, inputs: Inputs, **kwargs: Any) -> tuple[Any, ...]:
        """Takes arrays by name or in the model's order. Results go by name or position too."""
        if isinstance(inputs, np.ndarray):
            inputs = [inputs]
        if not isinstance(inputs, Mapping):
            names = [port.name for port in self.session.get_inputs()]
            if len(inputs) != len(names):
                raise Error(f"expected {len(names)} inputs, but got {len(inputs)}")
            inputs = dict(zip(names, inputs, strict=True))
        return self._results(*self.session.run(None, inputs))


class KilnBackend(Backend):
    """The keyword arguments `threads` and `flags` are those of `kiln.Session`."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.split(":")[0] == "CPU"

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> PreparedModel:
        if not cls.supports_device(device):
            raise Error(f"device: expected CPU, but got {device}")
        content = model.SerializeToString()
        return PreparedModel(
            Session(content, threads=kwargs.get("threads"), flags=kwargs.get("flags"))
        )

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Sequence[ArrayLike],
        device: str = "CPU",
        outputs_info: Any = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """Runs one node, as of `opset_version`, on an array for each input that it names."""
        names = [name for name in node.input if name]
        if len(inputs) != len(names):
            raise Error(f"expected {len(names)} inputs, but got {len(inputs)}")
        feed = {name: np.asarray(array) for name, array in zip(names, inputs, strict=True)}
        graph = onnx.helper.make_graph(
            [node],
            node.op_type,
            [_declare(name, array) for name, array in feed.items()],
            [onnx.helper.make_empty_tensor_value_info(name) for name in node.output if name],
        )
        version = kwargs.get("opset_version", onnx.defs.onnx_opset_version())
        model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", version)])
        return cls.prepare(model, device, **kwargs).run(feed)


def _declare(name: str, array: np.ndarray[Any, Any]) -> onnx.ValueInfoProto:
    element_type = onnx.helper.np_dtype_to_tensor_dtype(array.dtype.newbyteorder("="))
    return onnx.helper.make_tensor_value_info(name, element_type, array.shape)


is_compatible = KilnBackend.is_compatible
prepare = KilnBackend.prepare
run_model = KilnBackend.run_model
run_node = KilnBackend.run_node
supports_device = KilnBackend.supports_device
