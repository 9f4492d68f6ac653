// Where the time of an average run goes.
import { html, meter, mono, note, section } from "./dom.js";
import { formatNumber, formatRate, formatSeconds, formatShare } from "./format.js";
import { addressOf, nodeLink } from "./links.js";
import {
  matches,
  nodesById,
  report,
  runSeconds,
  shareOfRun,
  slowestSeconds,
  steps,
} from "./report.js";
import { Table } from "./table.js";

// A step that is narrower than this share of the timeline could not be seen or clicked.
const LEAST_DRAWN_SHARE = 0.0005;

function stepAddress(step) {
  return step.node && addressOf("profile", step.node.id);
}

function stepColumns() {
  const numbers = (title, field, format) => {
    return {
      title,
      key: (step) => step[field],
      cell: (step) => format(step[field]),
      isNumber: true,
    };
  };
  return [
    numbers("Time", "seconds", formatSeconds),
    numbers("Share", "seconds", (seconds) =>
      meter(seconds / slowestSeconds, formatShare(shareOfRun(seconds))),
    ),
    {
      title: "Step",
      key: (step) => step.title,
      cell: (step) => (step.node ? nodeLink(step.node, "profile") : step.name),
    },
    {
      title: "Result",
      key: (step) => step.type,
      cell: (step) => html("code", { class: "clipped", title: step.type }, step.type),
    },
    numbers("Calls", "calls", formatNumber),
    numbers("GFLOP/s", "flopRate", formatRate),
    numbers("GB/s", "byteRate", formatRate),
    numbers("Of limit", "shareOfLimit", (share) => meter(share, `${Math.round(share * 100)}%`)),
  ];
}

// Gives the bar of each step that has one.
function timelineBars() {
  const bars = new Map();
  let start = 0;
  for (const step of steps) {
    const share = shareOfRun(step.seconds);
    const style = { left: `${start * 100}%`, width: `${share * 100}%`, "--colour": step.colour };
    const title = `${step.title}, ${formatSeconds(step.seconds)}`;
    const href = stepAddress(step) ?? addressOf("profile");
    if (share >= LEAST_DRAWN_SHARE) bars.set(step, html("a", { style, title, href, tabindex: -1 }));
    start += share;
  }
  return bars;
}

export function describeRun() {
  const inputs = report.profile.inputs.map(({ name, type }, i) => [
    i === 0 ? " " : ", ",
    mono(`${name}: ${type}`),
  ]);
  const runsWhole =
    report.replicas.some(({ count }) => count > 1) && " A profile uses no replicas.";
  return note(
    inputs.length > 0 ? ["With the inputs", inputs, "."] : "The model has no inputs.",
    runsWhole,
  );
}

export class ProfileView {
  #table = new Table(stepColumns(), stepAddress);
  #bars = timelineBars();

  constructor() {
    const { flops_per_second, bytes_per_second } = report.profile.limits;
    const limits = note(
      `This machine reached ${formatRate(flops_per_second)} GFLOP/s in f32 multiply-adds, and `,
      `${formatRate(bytes_per_second)} GB/s in reading memory. The last column is the greater share `,
      "of the two. It can pass 100% for data in the caches, for integers, and in Winograd's form.",
    );
    const timeline = html("div", { class: "timeline" }, [...this.#bars.values()]);
    this.#table.items = steps;
    this.#table.sortBy(this.#table.columns[0]);
    this.element = html(
      "div",
      { class: "profile" },
      section(`An average run of ${formatSeconds(runSeconds)}, in order`, timeline, describeRun()),
      section("Steps", limits, this.#table.element),
    );
  }

  show(id) {
    const selected = nodesById.get(id)?.step;
    this.#table.select(selected);
    for (const [step, bar] of this.#bars) bar.classList.toggle("selected", step === selected);
  }

  search(words) {
    for (const [step, bar] of this.#bars) bar.classList.toggle("faded", !matches(step, words));
    this.#table.items = steps.filter((step) => matches(step, words));
    return this.#table.items.map(stepAddress).filter(Boolean);
  }
}
