"""ONNX Runtime's interface, for libraries that were written against it."""

import logging
import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from importlib import import_module
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kiln._io_binding import IOBinding, as_array
from kiln._native import Error
from kiln._ports import Metadata, Port
from kiln._session import Model, Session

# Libraries check for this name, and Kiln does run on the CPU.
_CPU = "CPUExecutionProvider"

# The plain fields of a new onnxruntime.SessionOptions, which libraries read back.
_DEFAULT_OPTIONS = {
    "intra_op_num_threads": 0,
    "inter_op_num_threads": 0,
    "enable_cpu_mem_arena": True,
    "enable_mem_pattern": True,
    "enable_mem_reuse": True,
    "enable_profiling": False,
    "log_severity_level": -1,
    "log_verbosity_level": 0,
    "logid": "",
    "optimized_model_filepath": "",
    "use_deterministic_compute": False,
}

Provider = str | tuple[str, Mapping[str, Any]]


class InferenceSession:
    """Stands in for onnxruntime.InferenceSession, and needs no onnxruntime.

    Args:
        path_or_bytes: The model, as kiln.Session takes it.
        sess_options: An onnxruntime.SessionOptions, or any object with its attributes.
        providers: Kiln runs on the CPU whatever these are, and warns if none of them does.
        provider_options: Those of other providers, which have no effect here.
    """

    def __init__(
        self,
        path_or_bytes: Model,
        sess_options: Any = None,
        providers: Sequence[Provider] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        **keywords: Any,
    ) -> None:
        for name in keywords.keys() - {"enable_fallback", "disabled_optimizers"}:
            raise Error(f"the option {name!r} is not supported")
        self._options = sess_options or SimpleNamespace(**_DEFAULT_OPTIONS)
        if getattr(self._options, "optimized_model_filepath", ""):
            raise Error("optimized_model_filepath is not supported; see `kiln compile`")
        self.set_providers(providers, provider_options)
        flushes = _config_entry(self._options, "session.set_denormal_as_zero") == "1"
        self._session = Session(
            path_or_bytes,
            threads=max(getattr(self._options, "intra_op_num_threads", 0), 0),
            flags="--flush_denormals" if flushes else "",
        )
        # optimum reads this private attribute.
        is_path = isinstance(path_or_bytes, str | os.PathLike)
        self._model_path = path_or_bytes if is_path else None
        self._metadata = self._session.get_metadata()
        inputs = self._session.get_inputs()
        self._string_inputs = {port.name for port in inputs if port.type == "tensor(string)"}

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: Any = None,
    ) -> list[NDArray[Any]]:
        """Gives the named outputs, or all of them. Setting `run_options.terminate` cancels it."""
        feed = {name: as_array(value) for name, value in input_feed.items() if value is not None}
        for name in self._string_inputs.intersection(feed):
            feed[name] = _as_text(feed[name])
        cancel: Any = run_options and SimpleNamespace(is_set=lambda: run_options.terminate)
        return self._session.run(output_names, feed, cancel=cancel)

    def io_binding(self) -> IOBinding:
        return IOBinding()

    def run_with_iobinding(self, iobinding: IOBinding, run_options: Any = None) -> None:
        if not isinstance(iobinding, IOBinding):
            raise Error("expected a binding from this session's io_binding()")
        iobinding._run(lambda names, feed: self.run(names, feed, run_options))

    @cached_property
    def _sess(self) -> Any:
        """optimum always constructs an onnxruntime.IOBinding, which needs a native session from
        this attribute, and by default never uses it on the CPU. It gets one of a sample model."""
        classes = import_module("onnxruntime.capi.onnxruntime_inference_collection")
        options = import_module("onnxruntime").SessionOptions()
        options.intra_op_num_threads = 1
        sample = import_module("onnxruntime.datasets").get_example("sigmoid.onnx")
        return classes.InferenceSession(sample, options, providers=[_CPU])._sess

    def get_inputs(self) -> list[Port]:
        return self._session.get_inputs()

    def get_outputs(self) -> list[Port]:
        return self._session.get_outputs()

    def get_overridable_initializers(self) -> list[Port]:
        return list(self._metadata.overridable)

    def get_modelmeta(self) -> Metadata:
        return self._metadata

    def get_session_options(self) -> Any:
        return self._options

    def get_providers(self) -> list[str]:
        return [_CPU]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {_CPU: {}}

    def set_providers(
        self,
        providers: Sequence[Provider] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        names = [each if isinstance(each, str) else each[0] for each in providers or []]
        if names and _CPU not in names:
            logging.getLogger("kiln").warning("Kiln runs on the CPU, and not on %s", names[0])

    def disable_fallback(self) -> None:
        """There is no other provider to fall back to."""

    enable_fallback = disable_fallback


def _as_text(value: Any) -> Any:
    """ONNX Runtime takes any object as its str(), such as the NaN of a missing category."""
    if not isinstance(value, np.ndarray) or value.dtype != object:
        return value
    texts = [item if isinstance(item, str | bytes) else str(item) for item in value.flat]
    return np.array(texts, object).reshape(value.shape)


def _config_entry(options: Any, key: str) -> str | None:
    try:
        entry: str = options.get_session_config_entry(key)
    except (AttributeError, RuntimeError):
        return None
    return entry
