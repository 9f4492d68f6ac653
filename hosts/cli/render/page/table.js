// A table that sorts by the column whose title is clicked, and grows on request.
import { html } from "./dom.js";

const PAGE_ROWS = 200;

function compareKeys(left, right) {
  return typeof left === "string" ? left.localeCompare(right) : right - left;
}

// A column has a `title`, and `cell` to render an item. With a `key` it sorts: text upwards and
// numbers downwards. `isNumber` aligns it right. A click on a row goes to `addressFor` its item.
export class Table {
  #rows = new Map(); // By item, for those that are shown.
  #body = html("tbody", {});
  #items = [];
  #limit = PAGE_ROWS;
  #selected;

  constructor(columns, addressFor) {
    this.columns = columns.filter(Boolean);
    this.addressFor = addressFor;
    this.headings = this.columns.map((column) => this.#heading(column));
    this.element = html("table", {}, html("thead", {}, html("tr", {}, this.headings)), this.#body);
  }

  // The items in the order that they are shown in.
  get items() {
    return this.#items;
  }

  set items(items) {
    this.#items = [...items];
    this.sortBy(this.sorted);
  }

  sortBy(column) {
    this.sorted = column;
    if (column) this.#items.sort((left, right) => compareKeys(column.key(left), column.key(right)));
    this.headings.forEach((heading, i) => {
      heading.classList.toggle("sorted", this.columns[i] === column);
    });
    this.#render();
  }

  select(item) {
    this.#rows.get(this.#selected)?.classList.remove("selected");
    this.#selected = item;
    this.#growTo(this.#items.indexOf(item) + 1);
    this.#rows.get(item)?.classList.add("selected");
    this.#rows.get(item)?.scrollIntoView({ block: "nearest" });
  }

  #growTo(limit) {
    if (limit <= this.#limit) return;
    this.#limit = limit;
    this.#render();
  }

  #heading(column) {
    const sort = () => this.sortBy(column);
    const title = column.key ? html("button", { click: sort }, column.title) : column.title;
    return html("th", { class: column.isNumber ? "number" : "" }, title);
  }

  #row(item) {
    const cells = this.columns.map((column) => {
      return html("td", { class: column.isNumber ? "number" : "" }, column.cell(item));
    });
    const row = html("tr", { class: item === this.#selected ? "selected" : "" }, cells);
    const address = this.addressFor?.(item);
    if (!address) return row;
    row.classList.add("linked");
    row.addEventListener("click", ({ target }) => {
      if (!target.closest("a")) location.hash = address;
    });
    return row;
  }

  #render() {
    this.#rows = new Map(this.#items.slice(0, this.#limit).map((item) => [item, this.#row(item)]));
    this.#body.replaceChildren();
    for (const row of this.#rows.values()) this.#body.append(row);
    const hiddenCount = this.#items.length - this.#rows.size;
    if (hiddenCount === 0) return;
    const grow = () => this.#growTo(this.#limit * 2);
    const more = html(
      "button",
      { class: "link", click: grow },
      `Show more of ${hiddenCount} others`,
    );
    this.#body.append(html("tr", {}, html("td", { colspan: this.columns.length }, more)));
  }
}

export function tableOf(items, columns, addressFor) {
  const table = new Table(columns, addressFor);
  table.items = items;
  return table.element;
}
