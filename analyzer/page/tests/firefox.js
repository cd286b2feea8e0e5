// Loads `run`'s export with the Firefox Profiler's own command line. The run's focus is everything.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { TIME_LIMIT_MS } from "./browser.js";
import { costsOf, folded } from "./reader.js";

const program = fileURLToPath(new URL("../node_modules/.bin/profiler-cli", import.meta.url));
// The program keeps a socket in this folder, and a socket's path must be short.
const folder = mkdtempSync(join(tmpdir(), "qperf-"));
const env = {
  ...process.env,
  PROFILER_CLI_SESSION_DIR: folder,
  PROFILER_CLI_NO_SYMBOLICATE: "1",
  PROFILER_CLI_LOAD_TIMEOUT_MS: String(TIME_LIMIT_MS),
};
const ask = (...words) =>
  execFileSync(process.execPath, [program, ...words], { env, encoding: "utf8" });

ask("load", "run/profile.firefox.json");
try {
  const { period } = JSON.parse(readFileSync("run/report.json", "utf8"));
  const costs = costsOf(folded("run/stack.focus.folded"));
  const { functions, totalFunctionCount } = JSON.parse(ask("thread", "functions", "--json"));
  assert.equal(totalFunctionCount, costs.size);
  assert.ok(functions.length > 10);
  for (const { name, selfSamples, totalSamples } of functions) {
    const expected = costs.get(name.replaceAll(";", ":"));
    assert.deepEqual([selfSamples * period, totalSamples * period], expected, name);
  }
  for (const [kind, text] of [
    ["Phase", "workload"],
    ["Console", "powering off"],
    ["Mark", "archive written"],
  ]) {
    const listed = ask("thread", "markers", "--list", "--search", text);
    assert.match(listed, new RegExp(`${kind} .*${text}$`, "m"));
  }
} finally {
  ask("stop");
  rmSync(folder, { recursive: true, force: true });
}
