import { h } from "./dom.js";
import { plural, sentence } from "./format.js";

export const link = (href, ...text) => h("a", { href }, text);
export const linkButton = (href, text, kind = "") => h("a", { href, class: `button ${kind}` }, text);
export const download = (href, text) => h("a", { href, class: "button", download: true }, text);
export const row = (...children) => h("div", { class: "row" }, children);
export const badge = (text, kind = text) => h("span", { class: `badge ${kind}` }, text);
export const swatch = (color) => h("span", { class: "swatch", style: { background: color } });
export const loading = (text = "Loading…") => h("p", { class: "loading", role: "status" }, text);
export const progress = (value) => h("progress", { value, "aria-label": "Progress" });
export const notice = (level, text, ...more) => h("div", { class: `notice ${level}` }, sentence(text), more);
export const empty = (title, text, action) => h("div", { class: "empty" }, h("h2", {}, title), h("p", {}, text), action);

export function heading(title, { status, about, actions } = {}) {
  document.title = `${title} · segserve`;
  const names = h("div", {}, row(h("h1", {}, title), status), about && h("p", {}, about));
  return h("div", { class: "heading spread" }, names, row(actions));
}

export function card({ title, about, actions }, ...children) {
  const names = h("div", {}, h("h2", {}, title), about && h("small", {}, about));
  return h("section", { class: "card" }, title && h("div", { class: "spread" }, names, row(actions)), children);
}

export const foldedCard = (title, ...children) =>
  h("details", { class: "card" }, h("summary", {}, title), h("div", { class: "stack" }, children));

/** Headline figures, each `[label, value, note]`. */
export function stats(...figures) {
  const stat = ([label, value, note]) =>
    h("div", { class: "card" }, h("dt", {}, label), h("dd", {}, value, note && h("small", {}, note)));
  return h("dl", { class: "stats" }, figures.filter(Boolean).map(stat));
}

/** Each column is `[title, (item, index) => content, CSS class]`. */
export function table(items, ...columns) {
  const shown = columns.filter(Boolean);
  const head = h("tr", {}, shown.map(([title, , kind]) => h("th", { scope: "col", class: kind }, title)));
  const line = (item, index) => h("tr", {}, shown.map(([, cell, kind]) => h("td", { class: kind }, cell(item, index))));
  return h("div", { class: "scroll" }, h("table", {}, h("thead", {}, head), h("tbody", {}, items.map(line))));
}

export function meter(share, label) {
  const bar = share > 0 && h("span", { style: { width: `${share * 100}%` } });
  return row(h("span", { class: "meter" }, bar), h("span", {}, label));
}

export const fileList = (files) =>
  files.length > 0 && h("details", {}, h("summary", {}, plural(files.length, "file")), h("pre", {}, files.join("\n")));

export function toast(level, text) {
  const element = notice(level, text);
  document.querySelector("#toasts").append(element);
  setTimeout(() => element.remove(), level === "error" ? 10000 : 3000);
}

/** A button that is busy while its action runs, and shows what went wrong. */
export function button(text, action, kind) {
  const element = h("button", { type: "button", class: kind }, text);
  element.onclick = async () => {
    if (element.ariaBusy) return;
    element.ariaBusy = "true";
    try {
      await action();
    } catch (error) {
      toast("error", error.message);
    }
    element.ariaBusy = null;
  };
  return element;
}
