// The graph of one signature, with its legend and controls.
import { html, swatch } from "./dom.js";
import { boundsOf, drawGraph, markBox } from "./drawing.js";
import { addressOf } from "./links.js";
import { Overview } from "./overview.js";
import { matches, nodes, nodesById, PLACES, report, steps } from "./report.js";
import { Viewport, ZOOM_STEP } from "./viewport.js";

const LEGEND_CLUSTERS = 6;

function graphLegend() {
  const { clusters } = report;
  const named = clusters.length <= LEGEND_CLUSTERS ? clusters : [];
  const entries = named.map((cluster) => [swatch(cluster.colour), cluster.name]);
  if (clusters.length > LEGEND_CLUSTERS) {
    const swatches = clusters.slice(0, LEGEND_CLUSTERS).map((cluster) => swatch(cluster.colour));
    entries.push([swatches, `${clusters.length} clusters`]);
  }
  for (const { colour, label } of [PLACES.onednn, PLACES.primitive]) {
    entries.push([swatch(colour), label]);
  }
  const items = entries.map((entry) => html("li", {}, entry));
  const byTime = html("li", { class: "by-time" }, swatch("var(--hot)"), "More colour, more time");
  return html("ul", { class: "legend" }, items, byTime);
}

// The signature that the command named, or else profiled, which an alias may have led to.
function chosenEntry() {
  const named = report.graphs.find((graph) => graph.name === report.model.signature);
  return named ?? steps.find((step) => step.node)?.node.entry ?? report.graphs[0];
}

export class GraphView {
  #frame = html("div", { class: "frame", tabindex: 0, focusin: (event) => this.#onFocus(event) });
  #viewport = new Viewport(this.#frame, () => this.#overview.update());
  #overview = new Overview(this.#viewport);
  #signatures = html(
    "select",
    { "aria-label": "Signature", change: () => this.#onChooseSignature() },
    report.graphs.map((graph) => html("option", {}, graph.name)),
  );
  #boxes = new Map(); // By node, for the graph that is shown.
  #entry;
  #selected;
  #words = [];

  element = html("div", { class: "graph" }, this.#toolbar(), this.#frame, this.#overview.element);

  show(id) {
    const node = nodesById.get(id);
    this.#showEntry(node?.entry ?? this.#entry ?? chosenEntry());
    if (this.#selected) markBox(this.#selected, false);
    this.#selected = this.#boxes.get(node);
    if (!this.#selected) return;
    markBox(this.#selected, true);
    this.#viewport.reveal(boundsOf(this.#selected));
  }

  // Fades all that does not match, and gives the addresses of what does.
  search(words) {
    this.#words = words;
    for (const { node, element, mark } of this.#boxes.values()) {
      for (const part of [element, mark]) part.classList.toggle("faded", !matches(node, words));
    }
    return nodes.filter((node) => matches(node, words)).map((node) => addressOf("graph", node.id));
  }

  #showEntry(entry) {
    if (entry === this.#entry) return;
    this.#entry = entry;
    this.#signatures.selectedIndex = report.graphs.indexOf(entry);
    this.#boxes = new Map();
    const drawing = drawGraph(entry, this.#boxes);
    this.#overview.show(drawing, [...this.#boxes.values()]);
    this.#viewport.show(drawing);
    this.search(this.#words);
  }

  #onChooseSignature() {
    this.#showEntry(report.graphs[this.#signatures.selectedIndex]);
    location.hash = addressOf("graph");
  }

  // The Tab key walks through the nodes.
  #onFocus({ target }) {
    if (target === this.#frame || !target.matches(":focus-visible")) return;
    const box = [...this.#boxes.values()].find(({ element }) => element === target);
    this.#viewport.reveal(boundsOf(box));
  }

  #toolbar() {
    const button = (label, title, click) => html("button", { title, click }, label);
    const colourByTime = ({ target }) => this.element.classList.toggle("heat", target.checked);
    const checkbox = html("input", { type: "checkbox", change: colourByTime });
    return html(
      "div",
      { class: "toolbar" },
      button("+", "Zoom in (+, or Ctrl and the wheel)", () => this.#viewport.zoom(ZOOM_STEP)),
      button("−", "Zoom out (-)", () => this.#viewport.zoom(1 / ZOOM_STEP)),
      button("Fit", "Show all (0)", () => this.#viewport.fit()),
      report.graphs.length > 1 && this.#signatures,
      report.profile && html("label", {}, checkbox, "Colour by time"),
      graphLegend(),
    );
  }
}
