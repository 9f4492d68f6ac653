"""Turns the JSON of bench.race into a Markdown table, an SVG chart and the README's summary."""

import argparse
import json
import math
import re
import statistics
import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from xml.sax.saxutils import escape

from bench.catalog import QUANTIZED
from bench.engines import ENGINES
from bench.formulas import FORMULAS
from bench.markdown import format_speedup, markdown, replace_section, split_page, three_digits
from bench.race import Result

# Correct runs of a quantized model round near ties in different ways, and those steps add up.
TOLERANCE, QUANTIZED_TOLERANCE = 1e-3, 5e-2
TABLES, SUMMARY = "bench tables", "bench summary"

# ONNX Runtime's column has the better of its two results.
COLUMNS = {"kiln": ["kiln"], "ort": ["ort", "ort_fused"], "openvino": ["openvino"], "xla": ["xla"]}

# One loop's ratio is so large that it would hide the others in a mean.
GROUPS = {
    "Models": [],
    "Quantized": list(QUANTIZED),
    "Formulas": list(FORMULAS),
    "Loops": ["small_loop"],
}

SUMMARY_TITLES = {
    "Models": "Models, such as BERT, GPT-2 and ResNet-50",
    "Quantized": "Quantized models, in int8 and int4",
    "Formulas": "Formulas, such as a masked softmax",
}

WIDTH, ROW_HEIGHT, TOP, PLOT_LEFT, PLOT_RIGHT = 760, 22, 56, 200, 690
FASTER_COLOUR, SLOWER_COLOUR = "#c2410c", "#64748b"


@dataclass
class Row:
    name: str
    group: str
    results: dict[str, Result]

    def seconds(self, column: str) -> float | None:
        """A wrong result has no time."""
        results = [self.results.get(engine, {}) for engine in COLUMNS[column]]
        tolerance = QUANTIZED_TOLERANCE if self.group == "Quantized" else TOLERANCE
        times = [r["seconds"] for r in results if r.get("error", math.inf) <= tolerance]
        return min(times, default=None)

    def speedup(self) -> float | None:
        """Kiln's speed over the fastest peer's."""
        kiln, *peers = map(self.seconds, COLUMNS)
        fastest = min(filter(None, peers), default=None)
        return fastest / kiln if kiln and fastest else None


def make_rows(results: dict[str, dict[str, Result]]) -> list[Row]:
    case_counts = Counter(label.split("/")[0] for label in results)
    rows = []
    for label, by_engine in results.items():
        name = label.split("/")[0]
        group = next((group for group, names in GROUPS.items() if name in names), "Models")
        rows.append(Row(label if case_counts[name] > 1 else name, group, by_engine))
    return sorted(rows, key=lambda row: list(GROUPS).index(row.group))


def format_time(row: Row, column: str) -> str:
    seconds = row.seconds(column)
    if seconds is not None:
        return three_digits(seconds * 1e3)
    result = row.results.get(column)
    if result is None or result.get("failed", "").startswith("NotImplementedError"):
        return ""
    return "failed" if "failed" in result else "wrong"


def format_first(row: Row, engine: str) -> str:
    first = row.results.get(engine, {}).get("first")
    return "" if first is None else f"{first:.2f}"


def column_title(rows: list[Row], engine: str) -> str:
    versions = (row.results.get(engine, {}).get("version") for row in rows)
    return f"{ENGINES[engine].title} {next(filter(None, versions), '')}".strip()


def mean_speedup(rows: list[Row]) -> float | None:
    """A failure leaves no mean, since the others' would flatter."""
    speedups = [speedup for row in rows if (speedup := row.speedup())]
    return statistics.geometric_mean(speedups) if len(speedups) == len(rows) else None


def make_table(rows: list[Row]) -> str:
    titles = [f"{column_title(rows, column)}, ms" for column in COLUMNS]
    firsts = ["First result: Kiln, s", "ONNX Runtime, s"]
    lines = [["Workload", *titles, "Kiln over the fastest peer", *firsts]]
    lines.append(["---"] + ["---:"] * (len(lines[0]) - 1))
    for group in GROUPS:
        members = [row for row in rows if row.group == group]
        for row in members:
            times = [format_time(row, column) for column in COLUMNS]
            firsts = [format_first(row, "kiln"), format_first(row, "ort")]
            lines.append([row.name, *times, format_speedup(row.speedup()), *firsts])
        if len(members) > 1:
            blanks = [""] * len(COLUMNS)
            summary = f"**{format_speedup(mean_speedup(members))}**"
            lines.append([f"**{group}, geometric mean**", *blanks, summary, "", ""])
    return markdown(lines)


def first_result_range(rows: list[Row], engine: str) -> str:
    times = [row.results[engine]["first"] for row in rows if "first" in row.results.get(engine, {})]
    return f"{min(times):.2f} to {max(times):.2f}" if times else ""


def make_summary(rows: list[Row]) -> str:
    firsts = ["First result: Kiln, s", "ONNX Runtime, s"]
    lines = [["Workloads", "Cases", "Speed, geometric mean", "Least", *firsts]]
    lines.append(["---", "---:", "---:", "---", "---:", "---:"])
    for group, title in SUMMARY_TITLES.items():
        members = [row for row in rows if row.group == group]
        if not members:
            continue
        worst = min(members, key=lambda row: row.speedup() or 0)
        mean = format_speedup(mean_speedup(members))
        least = f"{format_speedup(worst.speedup())}, {worst.name}"
        firsts = [first_result_range(members, "kiln"), first_result_range(members, "ort")]
        lines.append([title, str(len(members)), mean, least, *firsts])
    return markdown(lines)


def describe_losses(rows: list[Row]) -> str:
    losers = [row for row in rows if (row.speedup() or 0) < 1]
    losses = [f"{row.name} ({format_speedup(row.speedup())})" for row in losers]
    firsts = [
        [row.results.get(engine, {}).get("first") for engine in ("kiln", "ort")] for row in rows
    ]
    late = sum(kiln > ort for kiln, ort in firsts if kiln and ort)
    speed = f"It loses on {', '.join(losses)}." if losses else "It loses on none of them."
    return f"{speed} Its first result comes later than ONNX Runtime's on {late} of {len(rows)}."


def make_headline(processor: str, threads: int, rows: list[Row]) -> str:
    introduction = (
        "Kiln's speed over the fastest of ONNX Runtime, OpenVINO and XLA on each workload,\n"
        f"with {threads} threads on {processor}:"
    )
    return f"{introduction}\n\n{make_summary(rows)}\n\n{describe_losses(rows)}"


def svg_text(x: float, y: float, text: str, anchor: str) -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(text)}</text>'


def make_chart(processor: str, rows: list[Row]) -> str:
    """Bars from 1x, on a logarithmic axis. One that would dwarf the others is cut short."""
    ratios = [row.speedup() or 1 for row in rows if row.group != "Loops"]
    lowest = math.floor(math.log2(min([*ratios, 0.5])))
    highest = math.ceil(math.log2(max([*ratios, 2])))
    bottom = TOP + len(rows) * ROW_HEIGHT

    def position(ratio: float) -> float:
        fraction = (math.log2(ratio) - lowest) / (highest - lowest)
        return PLOT_LEFT + min(max(fraction, 0), 1) * (PLOT_RIGHT - PLOT_LEFT)

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{bottom + 12}"'
        ' font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
        svg_text(WIDTH / 2, 22, f"Kiln's speed over the fastest peer's, on {processor}", "middle"),
    ]
    for power in range(lowest, highest + 1):
        x = position(2**power)
        parts.append(f'<path d="M{x:.0f} {TOP}V{bottom}" stroke="{"#ddd" if power else "#333"}"/>')
        parts.append(svg_text(x, TOP - 6, f"{2**power:g}x", "middle"))
    for index, row in enumerate(rows):
        y, speedup = TOP + index * ROW_HEIGHT, row.speedup()
        left, right = sorted([position(1), position(speedup or 1)])
        colour = FASTER_COLOUR if speedup and speedup >= 1 else SLOWER_COLOUR
        cut_mark = " →" if speedup and speedup > 2**highest else ""
        parts += [
            svg_text(PLOT_LEFT - 10, y + 16, row.name, "end"),
            f'<rect x="{left:.0f}" y="{y + 4}" width="{right - left:.0f}" height="15"'
            f' fill="{colour}"/>',
            svg_text(right + 6, y + 16, format_speedup(speedup) + cut_mark, "start"),
        ]
    return "\n".join([*parts, "</svg>\n"])


def update_page(page: Path, processor: str, threads: int, rows: list[Row]) -> None:
    """Replaces this processor's table and chart, and keeps those of the others."""
    chart = page.with_name(
        f"{page.stem}-{'-'.join(re.findall(r'[a-z0-9]+', processor.lower()))}.svg"
    )
    chart.write_text(make_chart(processor, rows), encoding="utf-8")
    heading = f"### {processor}\n"
    picture = f"![Kiln's speed over the fastest peer's, for each workload]({chart.name})"
    own = f"{heading}\nWith {threads} threads.\n\n{picture}\n\n{make_table(rows)}"
    _, present, _ = split_page(page, TABLES)
    parts = re.split(r"^(?=### )", present, flags=re.MULTILINE)
    others = [part.strip() for part in parts if part and not part.startswith(heading)]
    replace_section(page, TABLES, "\n\n".join([own, *others]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("--page", type=Path, help="the Markdown page to update")
    parser.add_argument("--readme", type=Path, help="the page whose summary to update")
    arguments = parser.parse_args()
    try:
        saved = json.loads(arguments.results.read_text())
        processor, threads, rows = saved["processor"], saved["threads"], make_rows(saved["results"])
    except (OSError, ValueError, KeyError) as error:
        sys.exit(f"cannot read {arguments.results}: {error}")
    print(make_table(rows))
    if arguments.page:
        update_page(arguments.page, processor, threads, rows)
    if arguments.readme:
        replace_section(arguments.readme, SUMMARY, make_headline(processor, threads, rows))


if __name__ == "__main__":
    main()
