// The report that the command wrote into the page, with its parts linked to each other.
// docs/c-api.md lists its fields.
import { formatOps } from "./format.js";
import { greatestOf, groupBy, sumOf } from "./reckon.js";

const CLUSTER_COLOUR_COUNT = 6;

export const report = JSON.parse(document.getElementById("report").textContent);
export const nodesById = new Map();
export const steps = report.profile?.steps ?? [];
export const runSeconds = sumOf(steps, (step) => step.seconds);
export const slowestSeconds = greatestOf(steps, (step) => step.seconds);

const clustersByName = new Map(report.clusters.map((cluster) => [cluster.name, cluster]));

export const PLACES = {
  kernel: { label: "Compiled", colour: "var(--cluster-0)" },
  onednn: { label: "oneDNN", colour: "var(--onednn)" },
  primitive: { label: "Op by op", colour: "var(--fallback)" },
};

export function isPort(node) {
  return !(node.kind in PLACES);
}

export function shareOfRun(seconds) {
  return runSeconds > 0 ? seconds / runSeconds : 0;
}

function colourOf(node) {
  if (node.kind === "kernel") return clustersByName.get(node.cluster).colour;
  return PLACES[node.kind]?.colour ?? "var(--port)";
}

function makeSearchText(ops, ...words) {
  return [...ops.map((origin) => `${origin.op} ${origin.name}`), ...words].join(" ").toLowerCase();
}

function linkKernels(node) {
  node.kernels = clustersByName.get(node.cluster).pipelines.get(node.pipeline);
  for (const kernel of node.kernels) {
    kernel.node = node;
    kernel.code = report.code[kernel.code];
    kernel.code.uses.push(kernel);
    kernel.searchText = makeSearchText(kernel.ops, kernel.code.symbol, kernel.type, node.cluster);
  }
}

function searchTextOf(node) {
  const symbols = node.kernels.map((kernel) => kernel.code.symbol);
  const place = PLACES[node.kind]?.label ?? node.kind;
  return makeSearchText(
    node.ops,
    node.name,
    node.type,
    node.cluster,
    node.reason,
    place,
    ...symbols,
  );
}

// `entry` is the graph of the signature that this graph is, or lies in.
function linkGraph(graph, entry) {
  for (const node of graph.nodes) {
    nodesById.set(node.id, node);
    Object.assign(node, { entry, users: [], kernels: [], regions: node.regions ?? [] });
    node.inputs = node.inputs.map((id) => nodesById.get(id));
    for (const input of node.inputs) input.users.push(node);
    if (node.kind === "kernel") linkKernels(node);
    node.colour = colourOf(node);
    node.title = formatOps(node.ops) || node.name;
    node.sourceName = node.ops[0]?.name ?? "";
    node.searchText = searchTextOf(node);
    for (const region of node.regions) linkGraph(region, entry);
  }
}

function linkStep(step) {
  const { limits } = report.profile;
  const perSecond = (total) => (step.seconds > 0 ? total / step.seconds : 0);
  step.flopRate = perSecond(step.flops);
  step.byteRate = perSecond(step.bytes);
  step.shareOfLimit = Math.max(
    step.flopRate / limits.flops_per_second,
    step.byteRate / limits.bytes_per_second,
  );
  step.title = formatOps(step.ops) || step.name;
  // The checks that a debugging flag adds are steps with no node.
  step.node = nodesById.get(step.node);
  step.colour = step.node?.colour ?? "var(--port)";
  step.searchText = step.node?.searchText ?? step.name;
  if (step.node) step.node.step = step;
}

report.clusters.forEach((cluster, position) => {
  cluster.colour = `var(--cluster-${position % CLUSTER_COLOUR_COUNT})`;
  cluster.pipelines = groupBy(cluster.kernels, (kernel) => kernel.pipeline);
});
for (const code of report.code) code.uses = [];
for (const graph of report.graphs) linkGraph(graph, graph);
for (const step of steps) linkStep(step);

export const nodes = [...nodesById.values()];

export function secondsOf(someNodes) {
  return sumOf(someNodes, (node) => node.step?.seconds ?? 0);
}

// Whether a node, a kernel or a step holds every word of a search.
export function matches(item, words) {
  return words.every((word) => item.searchText.includes(word));
}
