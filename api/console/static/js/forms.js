import { fill, h } from "./dom.js";
import { button, notice, row } from "./widgets.js";

export const input = (attributes) => h("input", { autocomplete: "off", ...attributes });

export const field = (label, control, hint) =>
  h("label", { class: "field" }, h("span", {}, label), control, hint && h("small", {}, hint));

export const fields = (...children) => h("div", { class: "fields" }, children);

export const folded = (title, ...children) =>
  h("details", {}, h("summary", {}, title), h("div", { class: "stack" }, children));

/** Each choice is a value or `[value, label]`. */
export function select(attributes, choices, chosen) {
  const option = ([value, label = value]) => h("option", { value, selected: value === chosen }, label);
  return h("select", attributes, choices.map((choice) => option([choice].flat())));
}

export function parseJson(text, label) {
  try {
    return JSON.parse(text || "{}");
  } catch (error) {
    throw new Error(`${label} must be JSON. ${error.message}`);
  }
}

/** A form that hands its filled-in values to `submit`, and shows what went wrong beside its button. */
export function form({ action, kind = "primary", submit }, ...children) {
  const fault = h("div", { class: "slot", role: "alert" });
  const confirm = h("button", { class: kind }, action);
  const element = h("form", { class: "stack" }, children, fault, row(confirm));
  element.onsubmit = async (event) => {
    event.preventDefault();
    confirm.disabled = true;
    fill(fault);
    try {
      await submit(Object.fromEntries([...new FormData(element)].filter(([, value]) => value !== "")));
      element.closest("dialog")?.close();
    } catch (error) {
      fill(fault, notice("error", error.message));
    }
    confirm.disabled = false;
  };
  return element;
}

export function openDialog({ title, wide }, ...children) {
  const dialog = h("dialog", { class: wide && "wide", "aria-label": title, onclose: () => dialog.remove() });
  const head = h("div", { class: "spread" }, h("h2", {}, title), button("Close", () => dialog.close(), "plain"));
  document.body.append(fill(dialog, h("div", { class: "stack" }, head, children)));
  dialog.showModal();
  dialog.querySelector("input, select")?.focus();
}

export const deleteButton = (name, consequence, submit) =>
  button("Delete", () => {
    const confirmation = form({ action: "Delete", kind: "danger", submit }, h("p", {}, consequence));
    openDialog({ title: `Delete ${name}?` }, confirmation);
  }, "danger");

/** A file input that covers its box, so that the browser handles clicks, keys and drops. */
export function dropZone({ title, hint, accept, large }, chosen) {
  const label = h("strong", {}, title);
  const picker = h("input", { type: "file", accept });
  const zone = h("label", { class: large ? "drop large" : "drop" }, label, h("small", {}, hint), picker);
  picker.ondragenter = picker.ondragleave = picker.ondrop = ({ type }) => {
    zone.classList.toggle("over", type === "dragenter");
  };
  picker.onchange = () => {
    const [file] = picker.files;
    if (!file) return;
    label.textContent = file.name;
    chosen(file);
  };
  return zone;
}
