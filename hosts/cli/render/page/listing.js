// Shows loop IR and assembly, in colour.
import { html } from "./dom.js";

// Each named group is a class of page.css.
const LOOP_IR_TOKENS =
  /(?<keyword>\b(?:kernel|for|if|else|as|yield|exit|load|store)\b)|(?<value>%\d+)|(?<comment>:\w+)/g;
const ASSEMBLY_TOKENS = /(?<comment>#.*)|(?<label>\.L\w+)|(?<value>%\w+)|(?<keyword>^ +[a-z]\w*)/gm;

// Colouring more would keep the reader waiting.
const MAX_COLOURED_CHARACTERS = 200_000;

const INSTRUCTION = /^\t[a-z]/gm;
const UNINFORMATIVE_LINE =
  /^(?:\t\.(?:cfi_|file|text|section|globl|p2align|prefalign|type|size)|# %bb\.\d+:$).*\n/gm;

export function countInstructions(code) {
  return code.assembly.match(INSTRUCTION)?.length ?? 0;
}

// The text is Kiln's own, and keeps its tabs and line breaks.
function colourCode(text, tokens) {
  const listing = html("pre", { tabindex: 0 });
  let end = 0;
  for (const token of text.slice(0, MAX_COLOURED_CHARACTERS).matchAll(tokens)) {
    const [kind] = Object.entries(token.groups).find(([, found]) => found);
    const span = html("span", { class: kind });
    span.append(token[0]);
    listing.append(text.slice(end, token.index), span);
    end = token.index + token[0].length;
  }
  listing.append(text.slice(end));
  return listing;
}

// Without the assembler's bookkeeping, under the kernel's own name, and narrow enough for a pane.
function tidyAssembly({ assembly, symbol }) {
  return assembly
    .replace(/kiln_kernel_0+/g, symbol)
    .replace(UNINFORMATIVE_LINE, "")
    .replace(/^\t/gm, "  ")
    .replace(/(?<=\S) +#/g, "  #")
    .replace(/^ +#/gm, "  #");
}

export function listCode(code) {
  const pane = (title, listing) => html("section", {}, html("h2", {}, title), listing);
  return html(
    "div",
    { class: "listings" },
    pane("Loop IR", colourCode(code.loop_ir, LOOP_IR_TOKENS)),
    pane("Assembly", colourCode(tidyAssembly(code), ASSEMBLY_TOKENS)),
  );
}
