// The address says what the page shows, as #VIEW/ITEM, so links and the Back button work.
import { html, swatch } from "./dom.js";

export function addressOf(view, item) {
  return item ? `#${view}/${item}` : `#${view}`;
}

export function readAddress() {
  const [view, item] = location.hash.slice(1).split("/");
  return { view, item };
}

export function nodeLink(node, view = "graph") {
  return html(
    "a",
    { class: "node-link", href: addressOf(view, node.id), title: node.sourceName },
    swatch(node.colour),
    html("span", {}, node.title),
    nameTail(node.sourceName),
  );
}

export function codeLink(code) {
  return html("a", { class: "symbol", href: addressOf("kernels", code.symbol) }, code.symbol);
}

// Names differ at their ends, so one that is too long loses its start.
export function nameTail(name) {
  return html("span", { class: "tail" }, html("bdi", {}, name));
}
