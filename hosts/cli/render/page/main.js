// Shows the view that the address names, and runs the header's controls.
//
// A view has an `element`. It may have show(item), and search(words), which narrows it down and
// gives the addresses of what is left.
import { describeNode } from "./details.js";
import { html, readable } from "./dom.js";
import { GraphView } from "./graph_view.js";
import { KernelsView } from "./kernels_view.js";
import { addressOf, readAddress } from "./links.js";
import { ProfileView } from "./profile_view.js";
import { nodesById, report } from "./report.js";
import { SummaryView } from "./summary_view.js";

// Each is built when it is first shown.
const tabs = [
  { name: "summary", View: SummaryView, exists: true },
  { name: "graph", View: GraphView, exists: report.graphs.length > 0 },
  { name: "kernels", View: KernelsView, exists: report.code.length > 0 },
  { name: "profile", View: ProfileView, exists: Boolean(report.profile) },
].filter((tab) => tab.exists);

const searchBox = document.getElementById("search");
let currentTab;
let found = []; // The addresses that the search leads to.

function applySearch() {
  const words = searchBox.value.toLowerCase().split(/\s+/).filter(Boolean);
  const addresses = currentTab.view.search?.(words);
  found = words.length > 0 ? addresses : undefined;
  showMatchCount();
}

function showMatchCount() {
  const position = found?.indexOf(location.hash) + 1;
  const count = position > 0 ? `${position} of ${found.length}` : found?.length;
  document.getElementById("matches").textContent = count ?? "";
}

function showTab(tab) {
  if (tab === currentTab) return;
  currentTab = tab;
  if (!tab.view) {
    tab.view = new tab.View();
    document.getElementById("views").append(tab.view.element);
  }
  for (const { view, link } of tabs) {
    if (view) view.element.hidden = view !== tab.view;
    link.setAttribute("aria-current", link === tab.link);
  }
  applySearch();
}

function followAddress() {
  const { view, item } = readAddress();
  showTab(tabs.find((tab) => tab.name === view) ?? tabs[0]);
  const node = nodesById.get(item);
  const details = document.getElementById("details");
  details.hidden = !node;
  details.replaceChildren(node ? describeNode(node, currentTab.name) : "");
  currentTab.view.show?.(item);
  showMatchCount();
}

// The summary has nothing to narrow down, so a search leaves it for the graph.
function onSearchInput() {
  if (!currentTab.view.search) location.hash = addressOf("graph");
  applySearch();
}

function onSearchKey({ key, shiftKey }) {
  if (key !== "Enter" || !found?.length) return;
  const position = found.indexOf(location.hash);
  location.hash = shiftKey
    ? found.at(Math.max(position, 0) - 1)
    : found[(position + 1) % found.length];
}

function onPageKey(event) {
  if (event.target === searchBox) return;
  if (event.key === "Escape") location.hash = addressOf(currentTab.name);
  if (event.key === "/") {
    event.preventDefault();
    searchBox.select();
  }
}

function setUpTheme() {
  const { classList } = document.documentElement;
  const prefersDark = matchMedia("(prefers-color-scheme: dark)");
  const follow = () => classList.toggle("dark", prefersDark.matches);
  prefersDark.addEventListener("change", follow);
  document.getElementById("theme").addEventListener("click", () => classList.toggle("dark"));
  follow();
}

// The last two parts of the path, since many a model is just "model.onnx".
const modelName = readable(report.model.path.split("/").filter(Boolean).slice(-2).join("/"));
document.title = `${modelName} · Kiln`;
document.getElementById("model-name").textContent = modelName;
for (const tab of tabs) {
  tab.link = html("a", { href: addressOf(tab.name) }, tab.name);
  document.getElementById("tabs").append(tab.link);
}
searchBox.addEventListener("input", onSearchInput);
searchBox.addEventListener("keydown", onSearchKey);
window.addEventListener("keydown", onPageKey);
window.addEventListener("hashchange", followAddress);
setUpTheme();
followAddress();
