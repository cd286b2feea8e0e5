// Loads `run`'s export with the Firefox Profiler's own command line. The run's focus is everything.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, watch, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { TIME_LIMIT_MS } from "./browser.js";
import { costsOf, csv, folded, json } from "./reader.js";

const program = fileURLToPath(new URL("../node_modules/.bin/profiler-cli", import.meta.url));
// The program keeps a socket in this folder, and a socket's path must be short.
const folder = mkdtempSync(join(tmpdir(), "qperf-"));
const env = { ...process.env, PROFILER_CLI_SESSION_DIR: folder, PROFILER_CLI_NO_SYMBOLICATE: "1" };
const ask = (...words) =>
  execFileSync(process.execPath, [program, ...words], { env, encoding: "utf8" });

// The `load` command gives its daemon only 500 ms to start, which a loaded machine can miss.
// So this script runs the daemon in the foreground, and follows its log.
const log = join(folder, "test.log");
writeFileSync(log, "");
const watcher = watch(log);
const daemon = spawn(
  process.execPath,
  [program, "--daemon", resolve("run/profile.firefox.json"), "--session", "test"],
  { env, stdio: "inherit", timeout: TIME_LIMIT_MS },
);
const exited = once(daemon, "exit");
const loaded = new Promise((done, fail) => {
  const failWithLog = () => fail(new Error(readFileSync(log, "utf8")));
  watcher.on("change", () => {
    const text = readFileSync(log, "utf8");
    if (text.includes("Profile loaded successfully")) done();
    else if (text.includes("[ERROR]")) failWithLog();
  });
  daemon.on("exit", failWithLog);
});

try {
  await loaded;
  const { period } = JSON.parse(readFileSync("run/report.json", "utf8"));
  const costs = costsOf(folded("run/stack.focus.folded"));
  const { functions, totalFunctionCount } = JSON.parse(ask("thread", "functions", "--json"));
  assert.equal(totalFunctionCount, costs.size);
  assert.ok(functions.length > 10);
  for (const { name, selfSamples, totalSamples } of functions) {
    const expected = costs.get(name.replaceAll(";", ":"));
    assert.deepEqual([selfSamples * period, totalSamples * period], expected, name);
  }
  const [thread] = json("run/profile.firefox.json").threads;
  const { frameTable, funcTable, stringArray } = thread;
  const places = frameTable.func.map(
    (func, frame) =>
      `${stringArray[funcTable.name[func]]} ${stringArray[funcTable.fileName[func]]}:${frameTable.line[frame]}`,
  );
  const rows = csv("run/hotspots.csv").filter((row) => row.phase === "focus" && row.hottest_line);
  assert.ok(rows.length > 10);
  for (const row of rows.slice(0, 10))
    assert.ok(places.includes(`${row.function} ${row.hottest_line}`), row.function);
  for (const [kind, text] of [
    ["Phase", "workload"],
    ["Console", "powering off"],
    ["Mark", "archive written"],
  ]) {
    const listed = ask("thread", "markers", "--list", "--search", text);
    assert.match(listed, new RegExp(`${kind} .*${text}$`, "m"));
  }
} finally {
  watcher.close();
  daemon.kill();
  await exited;
  rmSync(folder, { recursive: true, force: true });
}
