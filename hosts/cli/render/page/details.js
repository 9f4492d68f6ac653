// The panel that tells all about one node.
import { facts, html, mono, note, section, shortList, swatch } from "./dom.js";
import { formatNumber, formatRate, formatSeconds, formatShare } from "./format.js";
import { addressOf, codeLink, nodeLink } from "./links.js";
import { PLACES, shareOfRun } from "./report.js";

const LISTED_DETAILS = 12;

export function sourceOpList(ops) {
  return shortList(ops, LISTED_DETAILS, (origin) => {
    return html("div", { class: "origin" }, html("b", {}, origin.op), " ", origin.name);
  });
}

function timeSection(step) {
  const rows = [
    ["In a run", `${formatSeconds(step.seconds)}, ${formatShare(shareOfRun(step.seconds))}`],
    ["Calls", step.calls !== 1 && formatNumber(step.calls)],
    ["GFLOP/s", formatRate(step.flopRate)],
    ["GB/s", formatRate(step.byteRate)],
    ["Of the limit", step.shareOfLimit > 0 && formatShare(step.shareOfLimit)],
  ];
  return section("Time", facts(rows));
}

function kernelSection(kernels) {
  const cards = kernels.map((kernel) => {
    const type = html("div", { class: "quiet" }, kernel.type);
    return html("div", { class: "card" }, codeLink(kernel.code), type, sourceOpList(kernel.ops));
  });
  const fused = kernels.length > 1 && note("They take turns on each block of rows.");
  return section(kernels.length > 1 ? `${kernels.length} kernels` : "Kernel", fused, cards);
}

function neighbourSection(title, neighbours, view) {
  if (neighbours.length === 0) return null;
  const list = shortList(neighbours, LISTED_DETAILS, (node) => nodeLink(node, view));
  return section(title, list);
}

// `view` is the one that the panel stands beside.
export function describeNode(node, view) {
  const otherView = view === "graph" ? node.step && "profile" : "graph";
  const rows = [
    ["Runs", node.kind in PLACES && [swatch(node.colour), PLACES[node.kind].label]],
    ["Role", !(node.kind in PLACES) && node.kind],
    ["Cluster", node.cluster],
    ["Primitive", node.reason && mono(node.name)],
  ];
  return html(
    "div",
    {},
    html("a", { class: "close", href: addressOf(view), "aria-label": "Close" }, "×"),
    html("h2", { class: "title" }, node.title),
    node.type && note(mono(node.type)),
    facts(rows),
    otherView && html("a", { href: addressOf(otherView, node.id) }, `Show in the ${otherView}`),
    node.reason && section("Why it is not compiled", html("p", {}, node.reason)),
    node.step && timeSection(node.step),
    node.kernels.length > 0
      ? kernelSection(node.kernels)
      : node.ops.length > 0 && section("Source ops", sourceOpList(node.ops)),
    neighbourSection("Reads from", node.inputs, view),
    neighbourSection("Is read by", node.users, view),
  );
}
