// The panel on memory, which a button in the header opens: stacks, the heap, and the size of each file.

import { page } from "./data.js";
import { byId, element } from "./dom.js";

export function setUpMemory() {
  byId("show-memory").hidden = page.memory.length === 0;
  byId("memory").append(...page.memory.map(table));
}

/** @param {MemoryTable} table */
function table({ headings, figures, rows, graph }) {
  /** @param {string} tag @param {string[]} texts */
  const row = (tag, texts) =>
    element("tr", "", ...texts.map((text, at) => element(tag, at < figures ? "" : "text", text)));
  const heading = row("th", headings);
  if (graph) {
    const link = element("a", "", "flame graph");
    link.setAttribute("href", graph);
    heading.lastElementChild?.append(" ", link);
  }
  const body = element("tbody", "", ...rows.map((texts) => row("td", texts)));
  return element("table", "", element("thead", "", heading), body);
}
