// Draws a graph: its nodes as links, over its edges. A region is a drawing inside its node.
import { html, svg } from "./dom.js";
import { formatOps, formatSeconds, formatShare } from "./format.js";
import { arrangeInLayers, pathBetween, pathFrom } from "./layers.js";
import { addressOf, nameTail } from "./links.js";
import { greatestOf, sumOf } from "./reckon.js";
import { isPort, shareOfRun, slowestSeconds } from "./report.js";

// In pixels. page.css gives a row the same height.
const ROW_HEIGHT = 19;
const NODE_PADDING = 12;
const NODE_WIDTH = 280;
const PORT_WIDTH = 190;
const REGION_MARGIN = 24;

function nodeRow(className, ...children) {
  return html("div", { class: `row ${className}` }, children);
}

function workRow(work) {
  const title = html("b", {}, formatOps(work.ops));
  return nodeRow("work", html("code", {}, work.name), title);
}

function timeLabel(node) {
  if (!node.step) return null;
  const { seconds } = node.step;
  return html(
    "b",
    { class: "time" },
    `${formatSeconds(seconds)} · ${formatShare(shareOfRun(seconds))}`,
  );
}

function nodeRows(node) {
  const type = nodeRow("quiet", html("span", {}, node.type), timeLabel(node));
  if (isPort(node)) return [nodeRow("work", html("b", {}, node.name || node.kind)), type];
  const rows = node.kind === "kernel" ? node.kernels.map(workRow) : [workRow(node)];
  if (node.sourceName) rows.push(nodeRow("quiet", nameTail(node.sourceName)));
  rows.push(type);
  if (node.kind === "primitive") rows.push(nodeRow("reason", html("span", {}, node.reason)));
  return rows;
}

function placeAt(element, left, top, { width, height }) {
  for (const [name, pixels] of Object.entries({ left, top, width, height })) {
    element.style[name] = `${pixels}px`;
  }
  return element;
}

function makeBox(node, boxes) {
  const rows = nodeRows(node);
  const heat = node.step ? Math.sqrt(node.step.seconds / slowestSeconds) : 0;
  const properties = {
    class: `node ${isPort(node) ? "port" : node.kind}`,
    href: addressOf("graph", node.id),
    draggable: false,
    style: { "--colour": node.colour, "--heat": heat },
  };
  const box = {
    node,
    element: html("a", properties, rows),
    inputs: node.inputs.map((input) => boxes.get(input)),
    regions: node.regions.map((region) => drawGraph(region, boxes)),
    width: isPort(node) ? PORT_WIDTH : NODE_WIDTH,
    height: rows.length * ROW_HEIGHT + NODE_PADDING,
  };
  if (box.regions.length > 0) makeRoomForRegions(box);
  return box;
}

// They stand side by side under the node's own rows.
function makeRoomForRegions(box) {
  const width = sumOf(box.regions, (region) => region.width + REGION_MARGIN) + REGION_MARGIN;
  const height = greatestOf(box.regions, (region) => region.height);
  box.regionsTop = box.height + REGION_MARGIN;
  box.width = Math.max(box.width, width);
  box.height = box.regionsTop + height + REGION_MARGIN;
  box.element.classList.add("owner");
}

function placeBox(box, drawing) {
  const left = box.centre - box.width / 2;
  box.drawing = drawing;
  drawing.element.append(placeAt(box.element, left, box.top, box));
  let regionLeft = left + REGION_MARGIN;
  for (const region of box.regions) {
    Object.assign(region, { parent: drawing, left: regionLeft, top: box.top + box.regionsTop });
    region.element.append(html("span", { class: "region-name" }, region.name));
    drawing.element.append(placeAt(region.element, region.left, region.top, region));
    regionLeft += region.width + REGION_MARGIN;
  }
}

// Adds each node's box to `boxes`, those in regions too.
export function drawGraph(graph, boxes) {
  const own = graph.nodes.map((node) => {
    boxes.set(node, makeBox(node, boxes));
    return boxes.get(node);
  });
  const size = arrangeInLayers(own);
  const marked = svg("path", { class: "marked" });
  const paths = own.map((box) => svg("path", { d: pathFrom(box) }));
  const edges = svg("svg", { class: "edges", ...size }, paths, marked);
  const element = html("div", { class: "drawing" }, edges);
  const drawing = { ...size, name: graph.name, element, marked, left: 0, top: 0 };
  for (const box of own) placeBox(box, drawing);
  return drawing;
}

// Where a box is in the outermost drawing.
export function boundsOf(box) {
  const bounds = {
    left: box.centre - box.width / 2,
    top: box.top,
    width: box.width,
    height: box.height,
  };
  for (let drawing = box.drawing; drawing; drawing = drawing.parent) {
    bounds.left += drawing.left;
    bounds.top += drawing.top;
  }
  return bounds;
}

export function markBox(box, isMarked) {
  box.element.classList.toggle("selected", isMarked);
  const paths = isMarked
    ? [pathFrom(box), ...box.inputs.map((input) => pathBetween(input, box))]
    : [];
  box.drawing.marked.setAttribute("d", paths.join(""));
}
