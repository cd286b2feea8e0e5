// Draws every panel from the state, and handles the keys that work anywhere.

import { drawCalls } from "./calls.js";
import { prefersDark } from "./colours.js";
import { drawConsole, setUpConsole } from "./console.js";
import { isDiff } from "./data.js";
import { drawDetails } from "./details.js";
import { byId } from "./dom.js";
import { drawFlame, setUpFlame } from "./flame.js";
import { drawFunctions } from "./functions.js";
import { drawHeader, setUpHeader, showTab } from "./header.js";
import { currentProfile } from "./profile.js";
import { currentlyShown, select } from "./selection.js";
import { follow, state, update } from "./state.js";
import { drawSwitcher, setUpSwitcher } from "./switcher.js";
import { drawTimeline, setUpTimeline } from "./timeline.js";
import { drawTextFields, setUpTextFields } from "./typing.js";

function drawPage() {
  const shown = currentlyShown();
  drawHeader(shown);
  drawSwitcher(shown);
  drawTextFields();
  if (!isDiff) {
    drawTimeline(shown);
    drawConsole(shown);
  }
  drawCalls(shown);
  drawFlame(shown);
  drawDetails(shown, drawFunctions(shown));
}

/** Undoes the zoom, or else the search, or else the selection. */
function stepOut() {
  if (state.zoom.length) update({ zoom: [] });
  else if (state.search) update({ search: "" });
  else select({ lines: null, time: null });
}

/** @param {KeyboardEvent} event */
function handleKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target instanceof HTMLInputElement && event.target.type === "text") {
    if (event.key === "Escape") event.target.blur();
    return;
  }
  if (byId("keys").matches(":popover-open") && event.key === "Escape") return;
  const tab = currentProfile().tabs[Number(event.key) - 1];
  /** @type {Record<string, (() => void) | undefined>} */
  const actions = {
    "/": () => byId("search").focus(),
    c: () => byId("console").focus(),
    e: () => byId("event").focus(),
    f: () => byId("flame-frame").focus(),
    i: () => update({ inverted: !state.inverted, zoom: [] }),
    "?": () => byId("keys").togglePopover(),
    Escape: stepOut,
  };
  const action = tab ? () => showTab(tab) : actions[event.key];
  if (!action) return;
  event.preventDefault();
  action();
}

setUpHeader();
setUpSwitcher();
setUpTextFields();
setUpTimeline();
setUpConsole();
setUpFlame();
addEventListener("keydown", handleKey);
addEventListener("resize", drawPage);
prefersDark.addEventListener("change", drawPage);
follow(drawPage);
