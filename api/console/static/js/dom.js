// Elements are built from nodes and strings, never from markup, so that users' text stays text.

function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.entries(value).forEach((entry) => element.style.setProperty(...entry));
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, children);
}

/** Replaces an element's children. Lists are flattened, and `false`, `null` and `undefined` left out. */
export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child !== false && child != null));
  return element;
}

export const h = (tag, attributes = {}, ...children) => build(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** A place in a page whose content changes. It redraws only on new data, and keeps the keyboard's place. */
export function slot(draw) {
  const element = h("div", { class: "slot" });
  const controls = () => [...element.querySelectorAll("a, button, input, select")];
  let drawn;
  element.show = (...data) => {
    const current = JSON.stringify(data);
    if (current !== drawn) {
      const focused = controls().indexOf(document.activeElement);
      fill(element, draw(...data));
      controls()[focused]?.focus({ preventScroll: true });
    }
    drawn = current;
    return element;
  };
  return element;
}
