"""Times each case in eight settings, and finds those that lose or that grow too fast."""

import itertools
import statistics
import sys
from dataclasses import dataclass

from bench.markdown import format_speedup, markdown, three_digits
from bench.sweep.graphs import Graph, Sizes
from bench.sweep.timing import Timing, time_graph

FEW_CHANNELS = {"C": 3, "E": 8, "H": 128, "W": 128}
MANY_CHANNELS = {"C": 64, "E": 32, "H": 24, "W": 32}
TOKENS, GROWTH = 64, 10

LEAST_SPEEDUP = 0.8
MOST_GROWTH = 2 * GROWTH  # The larger size leaves the caches, and a sort has its logarithm.
SECONDS, MOST_TRIES = 0.003, 3


def sizes_for(channels: Sizes, scale: int) -> Sizes:
    height = channels["H"] * scale
    rows = height * channels["W"]
    return {**channels, "H": height, "N": rows, "B": rows // TOKENS, "T": TOKENS}


@dataclass
class Pair:
    """A case at one size, and at ten times it."""

    graph: Graph
    setting: str
    small: Timing
    large: Timing

    @property
    def worse(self) -> Timing:
        return min(self.small, self.large, key=lambda timing: timing.speedup)

    @property
    def grows_too_fast(self) -> bool:
        return self.large.kiln > MOST_GROWTH * self.small.kiln

    @property
    def loses(self) -> bool:
        return self.worse.speedup < LEAST_SPEEDUP or self.grows_too_fast


def time_pair(graph: Graph, channels: Sizes, is_symbolic: bool, threads: int) -> Pair:
    """A loss is timed again, since a few milliseconds are easily disturbed."""
    setting = f"C = {channels['C']}, {'symbolic' if is_symbolic else 'fixed'}"
    pair = Pair(graph, setting, Timing(), Timing())
    for _ in range(MOST_TRIES):
        small, large = (
            time_graph(graph, sizes_for(channels, scale), is_symbolic, threads, SECONDS)
            for scale in (1, GROWTH)
        )
        pair.small, pair.large = pair.small.best_of(small), pair.large.best_of(large)
        if not pair.loses or pair.worse.fault:
            break
    return pair


def time_case(graph: Graph, threads: int) -> list[Pair]:
    settings = itertools.product([FEW_CHANNELS, MANY_CHANNELS], [False, True])
    pairs = [time_pair(graph, *setting, threads) for setting in settings]
    speedups = [timing.speedup for pair in pairs for timing in (pair.small, pair.large)]
    print(*(f"{speedup:6.2f}" for speedup in speedups), "", graph.title, file=sys.stderr)
    return pairs


def describe_loss(pair: Pair) -> list[str]:
    case, timing = f"`{pair.graph.title}`", pair.worse
    if timing.fault:
        return [case, pair.setting, "", "", " ".join(timing.fault.split()), ""]
    setting = f"{pair.setting}, {'small' if timing is pair.small else 'large'}"
    times = [three_digits(seconds * 1e3) for seconds in (timing.kiln, timing.ort)]
    growth = f"{pair.large.kiln / pair.small.kiln:.0f}x" if pair.grows_too_fast else ""
    return [case, setting, *times, format_speedup(timing.speedup), growth]


def report(cases: list[list[Pair]]) -> str:
    """A summary, and the worst setting of each case that loses, worst first."""
    losses = [[pair for pair in pairs if pair.loses] for pairs in cases]
    worst = [min(pairs, key=lambda pair: pair.worse.speedup) for pairs in losses if pairs]
    timings = [timing for pairs in cases for pair in pairs for timing in (pair.small, pair.large)]
    speedups = [timing.speedup for timing in timings if not timing.fault]
    mean = format_speedup(statistics.geometric_mean(speedups) if speedups else None)
    summary = (
        f"Over {len(cases)} cases, Kiln has {mean} the speed of ONNX Runtime in geometric mean. "
        f"{len(worst)} of them lose in some setting."
    )
    if not worst:
        return summary
    lines = [["Case", "Worst setting", "Kiln, ms", "ONNX Runtime, ms", "Speed", "Growth"]]
    lines.append(["---", "---", "---:", "---:", "---:", "---:"])
    lines += map(describe_loss, sorted(worst, key=lambda pair: pair.worse.speedup))
    return f"{summary}\n\n{markdown(lines)}"
