// Small DOM helpers. All text is set as text, never as HTML.

export const select = (selector) => document.querySelector(selector);
export const selectAll = (selector) => [...document.querySelectorAll(selector)];
export const clamp = (value, minimum, maximum) => Math.min(Math.max(value, minimum), maximum);

/** The [right, down] direction of each arrow key. */
export const ARROW_DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

export function createElement(tag, textContent) {
  return Object.assign(document.createElement(tag), { textContent });
}

/** Give `parent` exactly `count` copies of a template, and return them. Existing ones keep the keyboard's focus. */
export function resizeList(parent, count, templateSelector) {
  while (parent.children.length > count) parent.lastElementChild.remove();
  while (parent.children.length < count)
    parent.append(select(templateSelector).content.firstElementChild.cloneNode(true));
  return [...parent.children];
}

/** Show a reading's value above its interval. */
export function showReading(element, reading) {
  if (element.textContent === (reading ? reading.value + reading.detail : "")) return;
  element.replaceChildren(
    ...(reading ? [createElement("b", reading.value), createElement("small", reading.detail)] : []),
  );
}
