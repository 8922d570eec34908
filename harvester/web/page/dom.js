// Makes elements. Text only ever becomes a text node, so no name can become markup.

const SVG = "http://www.w3.org/2000/svg";

/** `h("button.small", { onclick }, "Text")`. Whatever is null, false or empty is left out. */
export function h(selector, attributes, ...children) {
  return make((tag) => document.createElement(tag), selector, attributes, children);
}

export function svg(selector, attributes, ...children) {
  return make((tag) => document.createElementNS(SVG, tag), selector, attributes, children);
}

export function fill(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat(Infinity)) if (child) element.append(child);
  return element;
}

/** Fills the element anew, and gives the focus back to whatever has the `data-key` that had it. */
export function keepingFocus(element, redraw) {
  const focused = element.contains(document.activeElement) ? document.activeElement : null;
  redraw();
  const again = focused && byKey(element, focused.dataset.key);
  again?.focus({ preventScroll: true });
  if (again?.type === "search") again.setSelectionRange(focused.selectionStart, focused.selectionEnd);
}

export function byKey(element, key) {
  return key === undefined ? null : element.querySelector(`[data-key="${CSS.escape(key)}"]`);
}

function make(create, selector, attributes, children) {
  const [tag, ...classes] = selector.split(".");
  const element = create(tag);
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (name === "class") classes.push(...[value].flat().filter(Boolean));
    else if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  if (classes.length) element.classList.add(...classes);
  return fill(element, children);
}
