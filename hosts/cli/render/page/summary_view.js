// What became of the model, at a glance.
import { facts, html, meter, mono, note, section, shortList, swatch } from "./dom.js";
import { formatCount, formatNumber, formatSeconds, formatShare, inflect } from "./format.js";
import { addressOf, nodeLink } from "./links.js";
import { describeRun } from "./profile_view.js";
import { groupBy, sumOf } from "./reckon.js";
import { nodes, PLACES, report, runSeconds, secondsOf, shareOfRun } from "./report.js";
import { tableOf } from "./table.js";

const LISTED_OPS = 4;
const LISTED_KINDS_OF_STEP = 8;
const LISTED_PORTS = 8;

const nodesByKind = groupBy(nodes, (node) => node.kind);
const nodesOfKind = (kind) => nodesByKind.get(kind) ?? [];
const compiledClusters = report.clusters.filter((cluster) => cluster.kernels.length > 0);

const opCounts = {
  kernel: sumOf(compiledClusters, (cluster) => cluster.primitives),
  onednn: nodesOfKind("onednn").length,
  primitive: nodesOfKind("primitive").length,
};
const opCount = opCounts.kernel + opCounts.onednn + opCounts.primitive;

function headline() {
  if (opCount === 0) return "This model has no work to do.";
  if (opCounts.kernel === 0) return "Nothing was compiled.";
  const kernelCount = sumOf(report.clusters, (cluster) => cluster.kernels.length);
  const part = `${formatNumber(opCounts.kernel)} of ${formatCount(opCount, "op")}`;
  const whole = opCounts.kernel === opCount ? "the whole model" : part;
  return `Kiln compiled ${whole} into ${formatCount(kernelCount, "kernel")}.`;
}

function placementChart() {
  const kinds = Object.keys(PLACES);
  const bars = kinds
    .filter((kind) => opCounts[kind] > 0)
    .map((kind) =>
      html("span", { style: { flex: opCounts[kind], "--colour": PLACES[kind].colour } }),
    );
  const labels = kinds.map((kind) => {
    const share = shareOfRun(secondsOf(nodesOfKind(kind)));
    const time = share > 0 && `, ${formatShare(share)} of the time`;
    const { colour, label } = PLACES[kind];
    return html(
      "li",
      {},
      swatch(colour),
      html("b", {}, label),
      formatCount(opCounts[kind], "op"),
      time,
    );
  });
  return [html("div", { class: "stack" }, bars), html("ul", { class: "legend" }, labels)];
}

function figureTiles() {
  const { stats } = report;
  const tile = (label, value, view) => {
    const properties = view ? { href: addressOf(view) } : {};
    return html(view ? "a" : "div", properties, html("b", {}, value), label);
  };
  const countTile = (count, noun, view) =>
    tile(inflect(count, noun), formatNumber(count), count > 0 && view);
  return html(
    "div",
    { class: "tiles" },
    countTile(stats.clusters, "cluster", "graph"),
    countTile(stats.kernels, "distinct kernel", "kernels"),
    tile("to load and compile", formatSeconds(stats.load_seconds)),
    countTile(stats.threads, "thread"),
    report.profile && tile("for an average run", formatSeconds(runSeconds), "profile"),
  );
}

// A column of the time that each item's `members` take.
function timeColumn() {
  const cell = ({ members }) => {
    const share = shareOfRun(secondsOf(members));
    return meter(share, formatShare(share));
  };
  return report.profile && { title: "Time", cell, isNumber: true };
}

// The groups that cost the most come first, and then the largest.
function groupNodes(someNodes, keyOf) {
  return [...groupBy(someNodes, keyOf)]
    .map(([key, members]) => ({ key, members, seconds: secondsOf(members) }))
    .sort(
      (left, right) => right.seconds - left.seconds || right.members.length - left.members.length,
    );
}

function countColumn(title) {
  return { title, cell: ({ members }) => formatNumber(members.length), isNumber: true };
}

function reasonSection() {
  const groups = groupNodes(
    nodes.filter((node) => node.reason),
    (node) => node.reason,
  );
  if (groups.length === 0) return null;
  const columns = [
    { title: "Reason", cell: ({ key }) => key },
    {
      title: "Ops",
      cell: ({ members }) => shortList(members, LISTED_OPS, (node) => nodeLink(node)),
    },
    countColumn("Count"),
    timeColumn(),
  ];
  return section("Why ops were left out", tableOf(groups, columns));
}

function slowestSection() {
  if (!report.profile)
    return section(
      "Where the time goes",
      note("Run ", mono("kiln explain"), " with ", mono("--profile"), " to see."),
    );
  const timed = nodes
    .filter((node) => node.step)
    .sort((left, right) => right.step.seconds - left.step.seconds);
  const groups = groupNodes(timed, (node) => node.title).slice(0, LISTED_KINDS_OF_STEP);
  const columns = [
    {
      title: "Steps made of",
      cell: ({ members: [slowest], key }) => [swatch(slowest.colour), key],
    },
    countColumn("Steps"),
    { title: "Together", cell: ({ seconds }) => formatSeconds(seconds), isNumber: true },
    timeColumn(),
  ];
  const table = tableOf(groups, columns, ({ members }) => addressOf("profile", members[0].id));
  return section("Where the time goes", describeRun(), table);
}

function clusterSection() {
  if (report.clusters.length < 2) return null;
  const byCluster = groupBy(nodes, (node) => node.cluster);
  const items = report.clusters.map((cluster) => ({
    ...cluster,
    members: byCluster.get(cluster.name) ?? [],
  }));
  const columns = [
    { title: "Cluster", cell: ({ colour, name }) => [swatch(colour), name] },
    { title: "Starts with", cell: ({ members: [first] }) => first && nodeLink(first) },
    { title: "Ops", cell: ({ primitives }) => formatNumber(primitives), isNumber: true },
    { title: "Kernels", cell: ({ kernels }) => formatNumber(kernels.length), isNumber: true },
    timeColumn(),
  ];
  return section("Clusters", tableOf(items, columns));
}

function describeReplicas({ count, batch, reason }) {
  return reason
    ? `None, because ${reason}`
    : [`Up to ${count}, which split the size `, mono(batch)];
}

function signatureSection(graph, position) {
  const replicas = report.replicas[position];
  const ports = (kind) => {
    const found = graph.nodes.filter((node) => node.kind === kind);
    const link = (node) => [
      html("a", { href: addressOf("graph", node.id) }, node.name),
      " ",
      mono(node.type),
    ];
    return found.length > 0 && shortList(found, LISTED_PORTS, link);
  };
  const title = report.graphs.length > 1 ? `Signature ${graph.name}` : "Signature";
  return section(
    title,
    facts([
      ["Inputs", ports("input")],
      ["Outputs", ports("output")],
      ["Replicas", replicas && describeReplicas(replicas)],
    ]),
  );
}

function originSection() {
  const { path, flags, kiln_version } = report.model;
  const rows = [
    ["Model", mono(path)],
    ["Flags", flags.trim() && mono(flags.trim())],
    ["Kiln", kiln_version],
  ];
  return section("This report", facts(rows));
}

function summaryParts() {
  if (report.graphs.length === 0) {
    return [
      html("h2", { class: "headline" }, "This model is built only once its inputs are known."),
      note("Give them with ", mono("--input"), " or ", mono("--shape"), "."),
    ];
  }
  return [
    html("h2", { class: "headline" }, headline()),
    placementChart(),
    note("Ops are counted as primitives, of which one op of the model may become several."),
    figureTiles(),
    reasonSection(),
    slowestSection(),
    clusterSection(),
    report.graphs.map(signatureSection),
  ];
}

export class SummaryView {
  element = html("div", { class: "summary" }, html("div", {}, summaryParts(), originSection()));
}
