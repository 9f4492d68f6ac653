"""The table and chart of the peer benchmark."""

from xml.etree import ElementTree

import pytest

from bench import compare, processor, report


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


def test_the_headline_names_the_processor_and_the_losses():
    late = {"slow/start": {"kiln": result(1) | {"first": 2.0}, "ort": result(2)}}
    headline = report.make_headline("Zen 9", 4, report.make_rows(RESULTS | late))
    assert "with 4 threads on Zen 9:" in headline
    assert "It loses on net/<long> (0.500x). " in headline
    assert "later than ONNX Runtime's on 1 of 4." in headline


def test_a_page_keeps_one_table_and_chart_for_each_processor(tmp_path):
    page = tmp_path / "performance.md"
    page.write_text("Before\n<!-- bench tables -->\n<!-- end of bench tables -->\nAfter\n")
    for name, workload in [("Zen (AVX2)", "stale"), ("Zen 2 (AVX2)", "kept")]:
        rows = report.make_rows({f"{workload}/case": RESULTS["net/short"]})
        report.update_page(page, name, 2, rows)
    report.update_page(page, "Zen (AVX2)", 2, report.make_rows(RESULTS))
    text = page.read_text()
    assert text.startswith("Before\n") and text.endswith("\nAfter\n")
    assert text.count("### ") == 2
    assert "net/short" in text and "| kept |" in text and "stale" not in text
    labels = set(ElementTree.parse(tmp_path / "performance-zen-avx2.svg").getroot().itertext())
    assert {"net/<long>", "0.500x", "tiny_mlp", "5.00x"} <= labels
    assert "kept" in (tmp_path / "performance-zen-2-avx2.svg").read_text()


@pytest.mark.parametrize(
    ("family", "model", "flags", "name"),
    [
        (25, 1, "sse2 avx2", "AMD Zen 3 (AVX2)"),
        (25, 17, "avx2 avx512f avx512_vnni", "AMD Zen 4 (AVX-512, VNNI)"),
        (99, 1, "sse2", "AMD EPYC (SSE)"),
    ],
)
def test_a_processor_is_named_by_its_core(family, model, flags, name):
    fields = f"vendor_id\t: AuthenticAMD\ncpu family\t: {family}\nmodel\t\t: {model}\n"
    assert processor.name_from(f"{fields}model name\t: AMD EPYC\nflags\t\t: {flags}\n") == name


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
