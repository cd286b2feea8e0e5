// The drop-down list that switches between a run's events, such as `instructions` and `mmio`.

import { page } from "./data.js";
import { byId } from "./dom.js";
import { update } from "./state.js";

/** How many characters the list shows from the start and from the end of a long name. */
const [HEAD, TAIL] = [12, 32];

const list = /** @type {HTMLSelectElement} */ (byId("event"));

export function setUpSwitcher() {
  document.body.classList.toggle("one-event", page.events.length === 1);
  const labels = page.events.map(({ event }) => shortened(event));
  page.events.forEach(({ event }, index) => {
    const isDistinct = labels.indexOf(labels[index]) === labels.lastIndexOf(labels[index]);
    const option = new Option(isDistinct ? labels[index] : event, event);
    option.title = event;
    list.append(option);
  });
  // All other choices stay. A panel ignores a tab or a frame that the new event lacks.
  list.addEventListener("change", () => update({ event: list.value }));
}

/**
 * Cuts the middle out of a long name, because the paths of functions differ most at their end.
 * @param {string} name
 */
function shortened(name) {
  const characters = [...name];
  if (characters.length <= HEAD + TAIL + 1) return name;
  return [...characters.slice(0, HEAD), "…", ...characters.slice(-TAIL)].join("");
}

/** @param {Shown} shown */
export function drawSwitcher({ profile }) {
  if (list.value !== profile.event) list.value = profile.event;
  list.title = profile.event;
}
