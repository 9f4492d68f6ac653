"""The backend of `torch.compile(model, backend="kiln")`.

AOTAutograd turns each graph that Dynamo captures into pure functions of ATen ops. It also keeps
eager mode's behaviour around them: it writes mutated inputs back, remakes outputs that are views of
inputs, and derives the backward graph. Kiln compiles what it can of those functions.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._functorch._aot_autograd.descriptors import InputMutationAOTOutput
from torch._functorch.partitioners import _is_tangent
from torch._inductor import list_mode_options
from torch.autograd import forward_ad
from torch.fx import GraphModule, Node

from kiln._native import Error
from kiln.torch._decompositions import decompositions
from kiln.torch._host import BoxedFunction, compiled_function, eager_function

__all__ = ["backend"]

_OPTION_TYPES = {"freezing": bool, "flags": str}


def backend(
    module: GraphModule,
    example_inputs: Sequence[Any],
    *,
    mode: str | None = None,
    options: Mapping[str, Any] | None = None,
) -> Callable[..., Any]:
    """Compiles a graph for torch.compile, which passes on its own `mode` and `options`.

    Args:
        mode: Inductor's modes change no result, so they are accepted and have no effect.
        options: "freezing" makes weights constants in inference, and "flags" holds Kiln's flags.
    """
    options = options or {}
    _check_options(options)
    list_mode_options(mode)  # This raises for a mode that PyTorch does not have.
    flags, freezes = options.get("flags", ""), options.get("freezing", False)
    compile_graphs = aot_autograd(
        inference_compiler=partial(_compile_forward, flags=flags, freezes=freezes),
        fw_compiler=partial(_compile_forward, flags=flags, freezes=False),
        bw_compiler=partial(_compile_backward, flags=flags),
        decompositions=decompositions(),
    )
    compiled = compile_graphs(module, example_inputs)

    def run(*inputs: Any) -> Any:
        # Tensors carry derivatives in forward mode, and only PyTorch's own ops pass those on.
        is_in_forward_mode = forward_ad._current_level >= 0
        return module(*inputs) if is_in_forward_mode else compiled(*inputs)

    return run


def _check_options(options: Mapping[str, Any]) -> None:
    if unknown := sorted(options.keys() - _OPTION_TYPES.keys()):
        raise Error(f"unknown options {unknown}; Kiln has {list(_OPTION_TYPES)}")
    for name, value in options.items():
        if not isinstance(value, _OPTION_TYPES[name]):
            raise Error(f"option {name}: expected a {_OPTION_TYPES[name].__name__}, got {value!r}")


def _compile_forward(
    module: GraphModule, _example_inputs: Sequence[Any], flags: str, freezes: bool
) -> BoxedFunction:
    return compiled_function(module, _weights(module) if freezes else set(), flags)


def _weights(module: GraphModule) -> set[Node]:
    """The inputs that are parameters or buffers of modules, and that the graph does not write."""
    of_modules = set(torch._guards.TracingContext.get().fw_metadata.static_input_indices)
    results = module.graph.output_node().meta["desc"]
    written = [each.mutated_input for each in results if isinstance(each, InputMutationAOTOutput)]
    inputs = enumerate(module.graph.find_nodes(op="placeholder"))
    return {node for i, node in inputs if i in of_modules and node.meta["desc"] not in written}


def _compile_backward(
    module: GraphModule, _example_inputs: Sequence[Any], flags: str
) -> BoxedFunction:
    """Dynamo checks what kind of tensor each input is, but nothing checks the gradients."""
    compiled, eager = compiled_function(module, set(), flags), eager_function(module)
    inputs = enumerate(module.graph.find_nodes(op="placeholder"))
    gradients = [position for position, node in inputs if _is_tangent(node)]

    def run(arguments: list[Any]) -> Any:
        are_plain = all(_holds_its_elements(arguments[position]) for position in gradients)
        return compiled(arguments) if are_plain else eager(arguments)

    run._boxed_call = True  # type: ignore[attr-defined]
    return run


def _holds_its_elements(gradient: Any) -> bool:
    """Autograd may negate a tensor lazily, give zeros that have no memory, or pass a batch."""
    if not isinstance(gradient, torch.Tensor):
        return True
    return torch._C._has_storage(gradient) and not (gradient.is_neg() or gradient._is_zerotensor())
