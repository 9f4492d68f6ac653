"""The sweep of single ops, and the cliffs. Nothing here depends on a time."""

import re
from pathlib import Path

import pytest

from bench.sweep import ops
from bench.sweep.cases import CASES, WITHOUT_CASE
from bench.sweep.cliffs import CLIFFS
from bench.sweep.graphs import node, normal
from bench.sweep.timing import Timing, time_graph

SMALL_SIZES = ops.sizes_for({"C": 3, "E": 8, "H": 16, "W": 32}, 1)


def ops_in_table():
    """A test of the importer keeps the manual's table in step with the code."""
    _, table = (Path(__file__).parents[2] / "docs/onnx.md").read_text().split("\n## Ops\n")
    for family, names in re.findall(r"^\| (.+) \| (.+) \|$", table, re.MULTILINE)[1:]:
        domain = "".join(f"{name}." for name in ("com.microsoft", "ai.onnx.ml") if name in family)
        yield from (domain + name for name in names.split(", "))


def test_every_op_has_a_case_or_a_reason():
    swept = {op for graph in CASES for op in graph.ops()}
    assert set(ops_in_table()) - swept == set(WITHOUT_CASE)


def test_titles_tell_cases_apart():
    titles = [graph.title for graph in CASES]
    assert [title for title in titles if titles.count(title) > 1] == []


@pytest.mark.parametrize("graph", CASES, ids=lambda graph: graph.title)
def test_a_case_gives_the_same_in_both_engines(graph):
    assert time_graph(graph, SMALL_SIZES, is_symbolic=True, threads=1, seconds=0).fault == ""


@pytest.mark.parametrize("name", CLIFFS)
def test_a_cliff_gives_the_same_in_both_engines(name):
    graph, sizes = CLIFFS[name]
    smaller = {letter: min(size, 64) for letter, size in sizes.items()}
    assert time_graph(graph, smaller, is_symbolic=True, threads=1, seconds=0).fault == ""


def test_only_lengths_become_symbolic():
    graph = node("Neg", normal("N", "2*C"))
    for is_symbolic, expected in [(True, ["N", 6]), (False, [5, 6])]:
        model, feed = graph.build({"N": 5, "C": 3}, is_symbolic)
        declared = model.graph.input[0].type.tensor_type.shape.dim
        assert [size.dim_param or size.dim_value for size in declared] == expected
        assert feed["x0"].shape == (5, 6)


def test_the_report_lists_losses_worst_first():
    def case(op, small, large):
        return [ops.Pair(node(op), "fixed", small, large)]

    cases = [
        case("Even", Timing(1, 0.9), Timing(10, 9)),
        case("Quadratic", Timing(1, 9), Timing(90, 90)),
        case("Slow", Timing(1, 1), Timing(10, 5)),
        case("Wrong", Timing(1, 1), Timing(fault="the results differ")),
    ]
    summary, _, _, _, *lines = ops.report(cases).splitlines()
    assert summary.endswith("3 of them lose in some setting.")
    assert lines == [
        "| `Wrong` | fixed |  |  | the results differ |  |",
        "| `Slow` | fixed, large | 10000 | 5000 | 0.500x |  |",
        "| `Quadratic` | fixed, large | 90000 | 90000 | 1.00x | 90x |",
    ]
