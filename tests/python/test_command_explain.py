"""`kiln explain`: its text, its JSON, and the files that it writes. test_page.py opens the page."""

import json
import os
import re
import shutil
import subprocess
from collections import Counter
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from command_line import command
from explained_models import (
    AWKWARD_NAMES,
    NESTED_REGIONS,
    SHOWN_NAMES,
    THREE_PLACES_FLAG,
    three_places,
    with_awkward_names,
)
from text_models import LONG_LOOP, SUM_AND_PRODUCT, make_model, model_bytes

pytestmark = pytest.mark.usefixtures("in_empty_folder")


def test_explain_shows_clusters_and_reasons():
    shown = command("explain", "--cluster_exclude_ops=Mul", model=SUM_AND_PRODUCT)
    clustered, outside = shown.split("Outside clusters:\n")
    assert "cluster_0" in clustered and "Add" in clustered
    assert "Mul" in outside and "cluster_exclude_ops" in outside
    report = json.loads(command("explain", "--json", "--auto_jit=-1", model=SUM_AND_PRODUCT))
    assert report["clusters"] == []
    assert {op["primitive"] for op in report["outside"]} >= {"add", "mul"}


def test_explain_runs_a_model_that_waits_for_its_inputs():
    model = model_bytes(
        "(float[2, 3] x, int64[1] axes) => (float[m, n] y) { y = ReduceSum(x, axes) }"
    )
    assert "give them with --input" in command("explain", model=model)
    assert "ReduceSum" in command("explain", "--shape=x=2,3", model=model)


def explain_as_json(model, *arguments):
    return json.loads(command("explain", "--json", *arguments, model=model))


def title_of(node):
    return "+".join(origin["op"] for origin in node["ops"]) or node["name"]


def edges_of(graph):
    titles = {node["id"]: title_of(node) for node in graph["nodes"]}
    assert len(titles) == len(graph["nodes"])
    return sorted(
        (titles[source], title_of(node)) for node in graph["nodes"] for source in node["inputs"]
    )


@pytest.mark.parametrize(
    ("flag", "kinds"),
    [
        (THREE_PLACES_FLAG, ["onednn", "kernel", "primitive", "kernel"]),
        ("--contractions=jit", ["kernel", "kernel", "primitive", "kernel"]),
        ("--always_defer_compilation", ["primitive"] * 4),
        ("--auto_jit=-1", ["onednn", *["primitive"] * 3]),
    ],
)
def test_the_graph_is_the_same_wherever_its_ops_run(flag, kinds):
    [graph] = explain_as_json(three_places(), flag, "--max_cluster_size=1")["graphs"]
    assert [node["kind"] for node in graph["nodes"]] == ["input", *kinds, "output"]
    assert edges_of(graph) == [
        ("CumSum", "Mul"),
        ("MatMul", "Mul"),
        ("MatMul", "Tanh"),
        ("Mul", "y"),
        ("Tanh", "CumSum"),
        ("x", "MatMul"),
    ]
    for node in graph["nodes"]:
        assert ("reason" in node) == (node["kind"] in ("onednn", "primitive"))


def test_the_parts_of_a_concatenation_do_not_depend_on_each_other():
    model = model_bytes(
        """(float[3, 8] a, float[5, 8] b) => (float[8, 8] y) {
            top = Tanh(a)
            bottom = Exp(b)
            y = Concat <axis = 0> (top, bottom)
        }"""
    )
    [graph] = explain_as_json(model)["graphs"]
    assert edges_of(graph) == [
        ("Exp+Concat", "y"),
        ("Tanh+Concat", "y"),
        ("a", "Tanh+Concat"),
        ("b", "Exp+Concat"),
    ]


def test_a_compiled_loop_stands_between_its_first_values_and_its_result():
    [graph] = explain_as_json(LONG_LOOP)["graphs"]
    by_id = {node["id"]: node for node in graph["nodes"]}
    [loop] = [by_id[source] for source in graph["nodes"][-1]["inputs"]]
    assert loop["name"] == "control"
    sources = [by_id[first] for source in loop["inputs"] for first in by_id[source]["inputs"]]
    assert "total" in [source["name"] for source in sources]


def test_regions_are_graphs_within_their_node():
    [graph] = explain_as_json(NESTED_REGIONS)["graphs"]
    [loop] = [node for node in graph["nodes"] if node["name"] == "while"]
    [body] = loop["regions"]
    [branch] = [node for node in body["nodes"] if node["name"] == "if"]
    assert {arm["name"]: edges_of(arm) for arm in branch["regions"]} == {
        "then": [("CumSum", "result 0"), ("captured 0", "CumSum")],
        "else": [("Tanh", "result 0"), ("captured 0", "Tanh")],
    }
    assert "condition" in [node["name"] for node in body["nodes"] if node["kind"] == "output"]


def test_each_step_of_a_profile_names_its_node():
    arguments = [THREE_PLACES_FLAG, "--profile", "--seconds=0.01", "--dim=batch=5"]
    report = explain_as_json(three_places(), *arguments, "--dot=graph.dot")
    profile = report["profile"]
    assert profile["inputs"] == [{"name": "x", "type": "f32[5,32]"}]
    work = report["graphs"][0]["nodes"][1:-1]
    assert [step["node"] for step in profile["steps"]] == [node["id"] for node in work]
    assert Path("graph.dot").read_text().count(" ms, ") == len(work)


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.elements = []
        self.scripts = []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        if self.cdata_elem == "script":
            self.scripts.append(data)

    @property
    def report(self):
        return json.loads(self.scripts[0])


def test_the_page_is_one_file_with_each_kernels_code():
    shown = command("explain", "--html", "page.html", THREE_PLACES_FLAG, model=three_places())
    assert shown == "2 clusters, 2 distinct kernels, 1 op on oneDNN, 1 outside\n"
    page = Page(Path("page.html").read_text())
    assert not any({"src", "href"} & attributes.keys() for _, attributes in page.elements)
    assert THREE_PLACES_FLAG in page.report["model"]["flags"]

    [kernel] = page.report["clusters"][1]["kernels"]
    code = page.report["code"][kernel["code"]]
    assert (title_of(kernel), kernel["type"]) == ("Mul", "f32[batch,16]")
    assert re.fullmatch("kiln_map_[0-9a-f]{8}", code["symbol"])
    assert " = mul " in code["loop_ir"] and "mulps" in code["assembly"]


def test_the_pages_modules_can_share_one_scope():
    script = Page(command("explain", "--html", "-", model=SUM_AND_PRODUCT)).scripts[1]
    assert not re.search("^(import|export) ", script, re.MULTILINE)
    names = Counter(re.findall(r"^(?:const|let|function|class) (\w+)", script, re.MULTILINE))
    assert names["followAddress"] == max(names.values()) == 1


def test_names_cannot_drive_the_terminal():
    model = make_model("(float[4] x) => (float[4] y) { y = Tanh(x) }")
    model.graph.node[0].name = "\x1b[2J\n\x9b2J \xa9"
    shown = command("explain", model=model.SerializeToString())
    assert "Tanh (\\x1b[2J\\x0a\\u009b2J \xa9)" in shown


def test_names_stay_data_in_the_page():
    plain = Page(command("explain", "--html", "-", model=SUM_AND_PRODUCT))
    path = os.fsdecode(b"<b>\xff.onnx")
    Path(path).write_bytes(with_awkward_names())
    page = Page(command("explain", path, "--html", "-"))
    assert page.elements == plain.elements and page.scripts[1] == plain.scripts[1]
    assert "<" not in page.scripts[0]
    assert page.report["model"]["path"] == r"<b>\xff.onnx"
    names = [name.decode(errors="backslashreplace") for name in AWKWARD_NAMES]
    assert sorted(op["ops"][0]["name"] for op in page.report["outside"]) == sorted(names)


def test_names_stay_within_their_labels_in_dot():
    dot = command("explain", "--dot", "-", model=with_awkward_names())
    quoted = r'"((?:[^"\\\n]|\\.)*)"'
    assert dot.count("->") > re.sub(quoted, "", dot).count("->") == 3 * len(SHOWN_NAMES)
    assert '"' not in re.sub(quoted, "", dot)
    escapes = {r"\l": "\n", r"\"": '"', r"\\": "\\", "&amp;": "&"}
    labels = "\n".join(re.findall(quoted, dot))
    lines = re.sub(r"\\.|&\w*;?", lambda found: escapes[found[0]], labels).splitlines()
    assert set(SHOWN_NAMES) <= set(lines)


def test_dot_colours_each_place():
    dot = command("explain", "--dot", "-", THREE_PLACES_FLAG, model=three_places())
    assert len(set(re.findall('fillcolor="(#.*)"', dot))) == 4
    assert "scan: CumSum" in dot and "cluster_1" in dot and "it runs on oneDNN" in dot


@pytest.mark.large
@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
@pytest.mark.parametrize(
    ("model", "lines"),
    [(with_awkward_names(), SHOWN_NAMES), (NESTED_REGIONS, ["body", "else", "scan: CumSum"])],
    ids=["names", "regions"],
)
def test_graphviz_draws_the_text(model, lines):
    command("explain", "--dot", "graph.dot", model=model)
    drawn = subprocess.run(["dot", "-Tsvg", "graph.dot"], capture_output=True, check=True)
    assert drawn.stderr == b""
    texts = ElementTree.fromstring(drawn.stdout).iterfind(".//{*}text")
    assert set(lines) <= {text.text for text in texts}


def test_equal_kernels_share_their_code():
    model = model_bytes(
        "(float[8, 8] x) => (float[8, 8] z) { y = MatMul(x, v) t = CumSum(y, a) z = MatMul(t, w) }",
        v=np.eye(8, dtype="f4"),
        w=np.ones((8, 8), "f4"),
        a=np.array(0),
    )
    report = Page(command("explain", "--html", "-", model=model)).report
    assert [cluster["kernels"][0]["code"] for cluster in report["clusters"]] == [0, 0]
    assert len(report["code"]) == report["stats"]["kernels"] == 1


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["--html", "absent/page.html"], 1, "cannot write absent/page.html: No such file"),
        (["--dot", "/dev/full"], 1, "cannot write /dev/full: No space left"),
        (["--dot", "-", "--json"], 2, "only one of"),
        (["--signature", "train"], 1, 'no signature "train"'),
    ],
)
def test_a_bad_argument_is_explained(arguments, status, message):
    assert message in command("explain", *arguments, model=SUM_AND_PRODUCT, status=status)
