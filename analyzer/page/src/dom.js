// Builds elements. Everything that is a string becomes text, never markup.

/** @param {string} id */
export function byId(id) {
  const found = document.getElementById(id);
  if (!found) throw new Error(`the page has no #${id}`);
  return found;
}

/** @param {string} id */
export const inputById = (id) => /** @type {HTMLInputElement} */ (byId(id));

/**
 * @param {string} tag
 * @param {string} className
 * @param {(Node | string)[]} children
 */
export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

/**
 * @param {string} key identifies the button across redraws, so that it can keep the focus
 * @param {() => void} action
 * @param {(Node | string)[]} children
 */
export function button(key, action, ...children) {
  const made = element("button", "", ...children);
  made.setAttribute("value", key);
  // `refill` copies the handler to the button that it reuses, and a listener could not be copied.
  made.onclick = action;
  return made;
}

/**
 * Sizes and clears a canvas, for drawing in CSS pixels.
 * @param {HTMLElement} target
 * @param {number} width
 * @param {number} height
 */
export function blankCanvas(target, width, height) {
  const canvas = /** @type {HTMLCanvasElement} */ (target);
  canvas.width = Math.round(width * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  canvas.style.width = `${width}px`;
  canvas.style.height = `${height}px`;
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = `11px ${getComputedStyle(canvas).fontFamily}`;
  pen.textBaseline = "middle";
  return pen;
}

/**
 * Makes a cache of one value, which is computed again when any part of its key changes.
 * @returns {<T>(key: unknown[], make: () => T) => T}
 */
export function lastResultCache() {
  /** @type {{ key: unknown[], value: any } | undefined} */
  let last;
  return (key, make) => {
    if (!last || last.key.some((part, index) => part !== key[index])) last = { key, value: make() };
    return last.value;
  };
}
