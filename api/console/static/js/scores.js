import { h } from "./dom.js";
import { count, percent, score } from "./format.js";
import { card, meter, notice, row, swatch, table } from "./widgets.js";

/** The split that says most about unseen images, as `[name, metrics]`. */
export const leadingSplit = ({ val, test }) => (test ? ["test", test] : ["validation", val]);

/** Headline figures for `stats`. */
export function headlines({ val, test }, testName = "Test") {
  const figures = (name, metrics) => {
    if (!metrics) return [];
    const { miou, dice, aupr, std, tags } = metrics;
    const titled = (measure) => `${name} ${measure}`;
    return [
      miou != null && [titled("mIoU"), score(miou), std?.miou != null ? `± ${score(std.miou)} over the folds` : `Dice ${score(dice)}`],
      aupr != null && metrics === test && [titled("AUPR"), score(aupr)],
      tags && [titled("tag AUPR"), score(tags.aupr), `precision ${score(tags.precision)} · recall ${score(tags.recall)}`],
    ];
  };
  return [...figures(testName, test), ...figures("Validation", val)];
}

export const caveats = ({ notes }) => notes.map((note) => notice("warning", note));

/** An mIoU in a list, starred if it comes with a note. */
export function listedMiou(metrics) {
  const text = score(metrics?.miou);
  return metrics?.note ? h("abbr", { title: metrics.note }, metrics.miou == null ? "unmeasured" : `${text}*`) : text;
}

/** Explains the stars of `listedMiou`. */
export function footnotes(listed) {
  const starred = listed.flatMap(({ metrics }) => [metrics.val, metrics.test]).filter((one) => one?.note && one.miou != null);
  return [...new Set(starred.map(({ note }) => note))].map((note) => h("small", {}, `* ${note}`));
}

const classCell = (classes) => ({ name }) => {
  const color = classes.find((info) => info.name === name)?.color;
  return row(color && swatch(color), name);
};

export const tagScores = (split, metrics, classes = []) =>
  metrics?.tags && card({ title: "Scores by tag", about: `How well the ${split} images are tagged as a whole` },
    table(metrics.tags.per_class,
      ["Tag", classCell(classes)],
      ["AUPR", ({ aupr }) => meter(aupr, score(aupr))],
      ["Precision", ({ precision }) => score(precision), "number"],
      ["Recall", ({ recall }) => score(recall), "number"],
      ["Images", ({ images }) => count(images), "number minor"]));

export function classScores(split, metrics, classes = []) {
  if (!metrics?.per_class.length) return null;
  return card({ title: "Scores by class", about: `On the ${split} images, at full size` },
    table(metrics.per_class,
      ["Class", classCell(classes)],
      ["IoU", ({ iou }) => meter(iou, score(iou))],
      ["Dice", ({ dice }) => score(dice), "number"],
      ["Precision", ({ precision }) => score(precision), "number minor"],
      ["Recall", ({ recall }) => score(recall), "number minor"],
      metrics.aupr != null && ["AUPR", ({ aupr }) => score(aupr), "number"]));
}

export function confusionMatrix({ confusion, per_class: classes }) {
  if (!confusion) return null;
  const line = (counts, truth) => {
    const total = counts.reduce((sum, pixels) => sum + pixels, 0) || 1;
    const cell = (pixels, predicted) => h("td", {
      class: truth === predicted && "agreed",
      style: { "--share": pixels / total },
      title: `${percent(pixels / total)} of ${classes[truth].name} is taken for ${classes[predicted].name}`,
    }, Math.round((100 * pixels) / total) || null);
    return h("tr", {}, h("th", { scope: "row" }, classes[truth].name), counts.map(cell));
  };
  const head = h("tr", {}, h("th"), classes.map(({ name }) => h("th", { scope: "col" }, h("span", {}, name))));
  return card({ title: "Confusion", about: "Each row is a true class; its cells say what it was taken for, in percent" },
    h("div", { class: "scroll" }, h("table", { class: "matrix" }, h("thead", {}, head), h("tbody", {}, confusion.map(line)))));
}

export const captions = (...names) => h("div", { class: "panels captions" }, names.map((name) => h("small", {}, name)));
