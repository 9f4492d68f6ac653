"""The backend of `torch.compile(model, backend="kiln")`.

AOTAutograd turns each graph that Dynamo captures into pure functions of ATen ops. It also keeps
eager mode's behaviour around them: it writes mutated inputs back, remakes outputs that are views of
inputs, and derives the backward graph. Kiln compiles what it can of those functions.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._functorch._aot_autograd.descriptors import InputMutationAOTOutput
from torch.fx import GraphModule, Node

from kiln._native import Error
from kiln._torch_decompositions import decompositions
from kiln._torch_host import HostGraph

__all__ = ["backend"]


def backend(
    module: GraphModule,
    example_inputs: Sequence[Any],
    *,
    mode: str | None = None,
    options: Mapping[str, Any] | None = None,
) -> Any:
    """Compiles a graph for torch.compile, which passes on its own `mode` and `options`.

    Args:
        mode: Inductor's modes change no result, so they are accepted and have no effect.
        options: "freezing" makes weights constants in inference, and "flags" holds Kiln's flags.
    """
    options = options or {}
    if unknown := sorted(options.keys() - {"freezing", "flags"}):
        raise Error(f"unknown options {unknown}; Kiln has 'freezing' and 'flags'")
    compile_graph = functools.partial(_compile, flags=options.get("flags", ""))
    compile_all = aot_autograd(
        fw_compiler=compile_graph,
        inference_compiler=functools.partial(compile_graph, freezes=options.get("freezing", False)),
        decompositions=decompositions(),
    )
    return compile_all(module, example_inputs)


def _compile(
    module: GraphModule, _example_inputs: Sequence[Any], flags: str, freezes: bool = False
) -> Callable[[list[Any]], Any]:
    return HostGraph(module, _weights(module) if freezes else set(), flags).function()


def _weights(module: GraphModule) -> set[Node]:
    """The inputs that are parameters or buffers of modules, and that the graph does not write."""
    of_modules = set(torch._guards.TracingContext.get().fw_metadata.static_input_indices)
    results = module.graph.output_node().meta["desc"]
    written = [each.mutated_input for each in results if isinstance(each, InputMutationAOTOutput)]
    inputs = enumerate(module.graph.find_nodes(op="placeholder"))
    return {node for i, node in inputs if i in of_modules and node.meta["desc"] not in written}
