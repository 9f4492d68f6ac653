"""The table and chart of the peer benchmark."""

from xml.etree import ElementTree

from bench import compare, report


def result(milliseconds, error=0.0):
    return {"seconds": milliseconds / 1e3, "first": 0.5, "error": error}


RESULTS = {
    "tiny_mlp/default": {"kiln": result(0.002), "ort": result(0.02), "xla": result(0.01)},
    "net/short": {"kiln": result(1), "ort": result(9), "ort_fused": result(8)},
    "net/<long>": {"kiln": result(20), "ort": result(10), "openvino": result(1, error=0.1)},
}


def test_the_table_compares_with_the_fastest_peer_that_is_right():
    assert report.make_table(report.make_rows(RESULTS)).splitlines()[2:] == [
        "| net/short | 1.00 | 8.00 |  |  | 8.00x | 0.50 | 0.50 |",
        "| net/<long> | 20.0 | 10.0 | wrong |  | 0.500x | 0.50 | 0.50 |",
        "| **Models, geometric mean** |  |  |  |  | **2.00x** |  |  |",
        "| tiny_mlp | 0.00200 | 0.0200 |  | 0.0100 | 5.00x | 0.50 | 0.50 |",
    ]


def test_a_failure_is_shown_and_leaves_no_mean():
    failure = {"other/case": {"kiln": {"failed": "Error"}, "ort": result(1)}}
    table = report.make_table(report.make_rows(RESULTS | failure))
    assert "| other | failed | 1.00 |" in table
    assert "**none**" in table


def test_the_summary_has_each_group_and_its_loss():
    assert report.make_summary(report.make_rows(RESULTS)).splitlines()[2:] == [
        "| Models, such as BERT, GPT-2 and ResNet-50 | 2 | 2.00x | 0.500x, net/<long> "
        "| 0.50 to 0.50 | 0.50 to 0.50 |",
        "| Formulas, such as a masked softmax | 1 | 5.00x | 5.00x, tiny_mlp "
        "| 0.50 to 0.50 | 0.50 to 0.50 |",
    ]


def test_a_page_keeps_its_text_and_gets_a_chart(tmp_path):
    page = tmp_path / "performance.md"
    page.write_text("Before\n<!-- bench table -->\nstale\n<!-- end of bench table -->\nAfter\n")
    report.update_page(page, report.make_rows(RESULTS))
    text = page.read_text()
    assert text.startswith("Before\n") and text.endswith("\nAfter\n")
    assert "8.00x" in text and "stale" not in text
    labels = set(ElementTree.parse(tmp_path / "performance.svg").getroot().itertext())
    assert {"net/<long>", "0.500x", "tiny_mlp", "5.00x"} <= labels


def test_only_quantized_workloads_may_differ_by_a_step():
    close = {"kiln": result(1, error=0.01), "ort": result(2)}
    rows = report.make_rows({"minilm/s": close, "minilm_int8/s": close})
    assert [(row.group, row.speedup()) for row in rows] == [("Models", None), ("Quantized", 2)]


def test_variants_are_compared_with_the_first():
    results = {"f32": result(8), "f16": result(4, error=1e-4), "int4": {"failed": "Error"}}
    assert compare.make_lines("net", results) == [
        ["net", "f32", "8.00", "1.00x", ""],
        ["net", "f16", "4.00", "2.00x", "1.0e-04"],
        ["net", "int4", "failed", "", ""],
    ]
