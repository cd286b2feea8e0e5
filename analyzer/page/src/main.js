// Draws every panel from the state, and handles the keys that work anywhere.

import { drawCalls } from "./calls.js";
import { drawCode } from "./code.js";
import { prefersDark } from "./colours.js";
import { drawConsole, setUpConsole } from "./console.js";
import { isDiff } from "./data.js";
import { drawDetails } from "./details.js";
import { byId } from "./dom.js";
import { setUpFinds } from "./finds.js";
import { drawFlame, setUpFlame } from "./flame.js";
import { drawFunctions } from "./functions.js";
import { drawHeader, setUpHeader, showTab } from "./header.js";
import { drawLegends } from "./legend.js";
import { setUpMemory } from "./memory.js";
import { currentProfile } from "./profile.js";
import { drawScope, setUpScope } from "./scope.js";
import { clearSelection, currentlyShown, invert } from "./selection.js";
import { drawOnChange, state, update } from "./state.js";
import { drawSuite, setUpSuite } from "./suite.js";
import { drawSummary, setUpSummary } from "./summary.js";
import { drawSwitcher, setUpSwitcher } from "./switcher.js";
import { drawTimeline, setUpTimeline } from "./timeline.js";
import { drawTextFields, setUpTextFields } from "./typing.js";

/** Draws every panel. The canvases come last, because their size depends on the other panels. */
function drawPage() {
  const shown = currentlyShown();
  drawHeader(shown);
  drawSwitcher(shown);
  drawSuite(shown);
  drawSummary(shown);
  drawScope(shown);
  drawTextFields();
  drawLegends(shown);
  drawCalls(shown);
  const chosen = drawFunctions(shown);
  drawDetails(shown, chosen);
  drawCode(shown, chosen);
  if (!isDiff) {
    drawTimeline(shown);
    drawConsole(shown);
  }
  drawFlame(shown);
}

/** Leaves the instructions, or undoes the zoom, or else the search, or else the selection. */
function stepOut() {
  if (state.code) update({ code: false });
  else if (state.zoom.length) update({ zoom: [] });
  else if (state.search) update({ search: "" });
  else clearSelection();
}

/** Moves the focus to the first visible element that matches a selector. @param {string} selector */
function goTo(selector) {
  const elements = /** @type {HTMLElement[]} */ ([...document.querySelectorAll(selector)]);
  elements.find((element) => element.checkVisibility())?.focus();
}

/** @param {KeyboardEvent} event */
function handleKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target instanceof HTMLInputElement && event.target.type === "text") {
    if (event.key === "Escape") event.target.blur();
    return;
  }
  if (document.querySelector(":popover-open") && event.key === "Escape") return;
  const tab = currentProfile().tabs[Number(event.key) - 1];
  /** @type {Record<string, (() => void) | undefined>} */
  const actions = {
    "/": () => goTo("#search"),
    a: () => {
      update({ code: !state.code && !isDiff });
      goTo("#code, #flame-frame");
    },
    b: () => goTo("#suite-filter"),
    c: () => goTo("#console"),
    e: () => goTo("#event"),
    f: () => goTo("#flame-frame, #code"),
    g: () => goTo("#find"),
    i: invert,
    l: () => goTo("#functions button"),
    s: () => goTo("#selection select"),
    t: () => goTo("#timeline-frame"),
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
setUpSuite();
setUpSummary();
setUpMemory();
setUpScope();
setUpTextFields();
setUpFinds();
setUpTimeline();
setUpConsole();
setUpFlame();
addEventListener("keydown", handleKey);
addEventListener("resize", drawPage);
prefersDark.addEventListener("change", drawPage);
drawOnChange(drawPage);
document.body.ariaBusy = "false";
