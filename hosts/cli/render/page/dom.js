// Builds the document. Strings only ever become text nodes, so a model's names are never markup.

const SVG_NAMESPACE = "http://www.w3.org/2000/svg";

// Control characters would hide, and direction marks would reorder the text around them.
const INVISIBLE = /[\p{Cc}\p{Bidi_Control}]/gu;

export function readable(text) {
  return text.replace(INVISIBLE, (character) => {
    const code = character.codePointAt(0);
    return code < 0x80 ? `\\x${code.toString(16).padStart(2, "0")}` : `\\u{${code.toString(16)}}`;
  });
}

function populate(node, properties, children) {
  for (const [key, value] of Object.entries(properties)) {
    if (key === "style") {
      for (const [name, setting] of Object.entries(value)) node.style.setProperty(name, setting);
    } else if (typeof value === "function") {
      node.addEventListener(key, value);
    } else {
      node.setAttribute(key, readable(String(value)));
    }
  }
  for (const child of children.flat(Infinity)) {
    if (child) node.append(typeof child === "string" ? readable(child) : child);
  }
  return node;
}

// A property is an attribute, a "style" object, or a listener. Children that are empty are skipped.
export function html(tag, properties, ...children) {
  return populate(document.createElement(tag), properties, children);
}

export function svg(tag, properties, ...children) {
  return populate(document.createElementNS(SVG_NAMESPACE, tag), properties, children);
}

export function section(title, ...children) {
  return html("section", {}, html("h2", {}, title), children);
}

export function note(...children) {
  return html("p", { class: "note" }, children);
}

export function mono(text) {
  return html("code", {}, text);
}

// Rows of a term and its value. Those with no value are left out.
export function facts(rows) {
  const items = rows
    .filter(([, value]) => value)
    .map(([term, value]) => [html("dt", {}, term), html("dd", {}, value)]);
  return html("dl", {}, items);
}

export function swatch(colour) {
  return html("span", { class: "swatch", style: { "--colour": colour } });
}

// A bar that is filled to `share`, behind its label.
export function meter(share, label) {
  return html("span", { class: "meter", style: { "--share": Math.min(share, 1) } }, label);
}

// Lists the first few items, and the others on request.
export function shortList(items, limit, render) {
  const rows = (some) => some.map((item) => html("li", {}, render(item)));
  const list = html("ul", {}, rows(items.slice(0, limit)));
  if (items.length <= limit) return list;
  const expand = () => list.replaceWith(html("ul", {}, rows(items)));
  const label = `Show all ${items.length}`;
  list.append(html("li", {}, html("button", { class: "link", click: expand }, label)));
  return list;
}
