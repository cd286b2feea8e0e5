// Fails if the modules in a folder import each other in a circle. Usage: cycles.js FOLDER.

import { readFileSync, readdirSync } from "node:fs";
import { dirname, join } from "node:path";
import typescript from "typescript";

/** @type {Set<string>} */
const checked = new Set();

/**
 * @param {string} file
 * @param {string[]} importers the modules that lead to the file, outermost first
 */
function check(file, importers) {
  if (importers.includes(file)) {
    const cycle = [...importers.slice(importers.indexOf(file)), file];
    console.error(`import cycle: ${cycle.join(" → ")}`);
    console.error("  move what they share into a module that imports none of them");
    process.exit(1);
  }
  if (checked.has(file)) return;
  checked.add(file);
  const { importedFiles } = typescript.preProcessFile(readFileSync(file, "utf8"));
  for (const { fileName } of importedFiles) {
    check(join(dirname(file), fileName), [...importers, file]);
  }
}

const folder = process.argv[2];
for (const name of readdirSync(folder)) if (name.endsWith(".js")) check(join(folder, name), []);
