// The distinct kernels, and the code of one of them.
import { html, note, shortList } from "./dom.js";
import { formatCount, formatNumber, formatOps, formatSeconds, formatShare } from "./format.js";
import { addressOf, codeLink, nameTail } from "./links.js";
import { countInstructions, listCode } from "./listing.js";
import { matches, report, secondsOf, shareOfRun } from "./report.js";
import { Table } from "./table.js";

const LISTED_USES = 4;

// Kernels that share a step are timed together, so this is an upper bound.
function secondsWith(code) {
  return secondsOf([...new Set(code.uses.map((kernel) => kernel.node))]);
}

function kernelColumns() {
  const firstOps = (code) => html("div", { class: "quiet clipped" }, formatOps(code.uses[0].ops));
  const numbers = (title, key, format) => ({
    title,
    key,
    cell: (code) => format(key(code)),
    isNumber: true,
  });
  return [
    {
      title: "Kernel",
      key: (code) => code.symbol,
      cell: (code) => [codeLink(code), firstOps(code)],
    },
    numbers("Uses", (code) => code.uses.length, formatNumber),
    report.profile && numbers("Time", (code) => shareOfRun(secondsWith(code)), formatShare),
  ];
}

function useLink({ node, ops, type }) {
  const names = ops.map((origin) => `${origin.op} ${origin.name}`).join(", ");
  return html(
    "a",
    { class: "node-link", href: addressOf("graph", node.id), title: names },
    html("span", {}, formatOps(ops) || "No source op"),
    html("code", {}, type),
    nameTail(ops[0]?.name ?? ""),
  );
}

function describeCode(code) {
  const figures = [
    formatCount(countInstructions(code), "instruction"),
    formatCount(code.uses.length, "use"),
  ];
  if (report.profile) figures.push(`${formatSeconds(secondsWith(code))} in the steps that call it`);
  return [
    html("h2", { class: "title symbol" }, code.symbol),
    note(figures.join(" · ")),
    html("div", { class: "uses" }, shortList(code.uses, LISTED_USES, useLink)),
    listCode(code),
  ];
}

export class KernelsView {
  #table = new Table(kernelColumns(), (code) => addressOf("kernels", code.symbol));
  #pane = html("div", { class: "code" });
  #shown;

  element = html(
    "div",
    { class: "kernels" },
    html("div", { class: "list" }, this.#table.element),
    this.#pane,
  );

  constructor() {
    this.#table.items = report.code;
    if (report.profile) this.#table.sortBy(this.#table.columns.at(-1));
  }

  show(symbol) {
    const named = report.code.find((code) => code.symbol === symbol);
    const code = named ?? this.#shown ?? this.#table.items[0] ?? report.code[0];
    if (code === this.#shown) return;
    this.#shown = code;
    this.#table.select(code);
    this.#pane.replaceChildren(...describeCode(code));
  }

  search(words) {
    this.#table.items = report.code.filter((code) => code.uses.some((use) => matches(use, words)));
    return this.#table.items.map(this.#table.addressFor);
  }
}
