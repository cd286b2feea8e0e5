// Redraws a list of elements without losing the keyboard focus or a click in progress.

/**
 * Gives an element new children. The focus stays on the button with the same key. If that button
 * is gone, the focus moves to the button in its place, or to the panel if no button is left.
 * @param {HTMLElement} parent
 * @param {Node[]} children
 */
export function refill(parent, children) {
  const before = [...parent.querySelectorAll("button")];
  const place = before.findIndex((each) => each === document.activeElement);
  const key = before[place]?.value;
  patchChildren(parent, children);
  if (place < 0) return;
  const after = [...parent.querySelectorAll("button")];
  const inPlace = after[Math.min(place, after.length - 1)];
  const successor =
    [inPlace, ...after].find((each) => each?.value === key) ?? inPlace ?? parent.closest("section");
  successor?.focus({ preventScroll: true });
}

/**
 * Reuses the existing nodes where possible. A browser drops a click if the element is replaced
 * between press and release, and the press itself causes a redraw if it blurs a text field.
 * @param {Element} parent
 * @param {Node[]} children
 */
function patchChildren(parent, children) {
  const existing = [...parent.childNodes];
  children.forEach((wanted, index) => {
    const node = existing[index];
    if (!node) parent.append(wanted);
    else if (node.nodeName !== wanted.nodeName) node.replaceWith(wanted);
    else if (node instanceof HTMLElement) patchElement(node, /** @type {HTMLElement} */ (wanted));
    else if (node.nodeValue !== wanted.nodeValue) node.nodeValue = wanted.nodeValue;
  });
  for (const surplus of existing.slice(children.length)) surplus.remove();
}

/** @param {HTMLElement} target @param {HTMLElement} wanted */
function patchElement(target, wanted) {
  for (const name of target.getAttributeNames()) {
    if (!wanted.hasAttribute(name)) target.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (target.getAttribute(name) !== value) target.setAttribute(name, value);
  }
  target.onclick = wanted.onclick;
  patchChildren(target, [...wanted.childNodes]);
}

/**
 * Shows or hides a button. A hidden button cannot keep the focus, which moves to `successor`.
 * @param {HTMLElement} target
 * @param {boolean} isShown
 * @param {HTMLElement | null | undefined} successor
 */
export function showButton(target, isShown, successor) {
  if (!isShown && target === document.activeElement) successor?.focus({ preventScroll: true });
  target.hidden = !isShown;
}
