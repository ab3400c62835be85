import { h } from "./dom.js";
import { percent, score } from "./format.js";
import { card, meter, row, swatch, table } from "./widgets.js";

/** The split that says most about unseen images, as `[name, metrics]`. */
export const leadingSplit = ({ val, test }) => (test ? ["test", test] : ["validation", val]);

/** Headline figures for `stats`. */
export function headlines({ val, test }, testName = "Test") {
  const spread = val?.std?.miou != null && `± ${score(val.std.miou)} over the folds`;
  return [
    test && [`${testName} mIoU`, score(test.miou), `Dice ${score(test.dice)}`],
    test?.aupr != null && [`${testName} AUPR`, score(test.aupr)],
    val && ["Validation mIoU", score(val.miou), spread || `Dice ${score(val.dice)}`],
  ];
}

export function classScores(split, metrics, classes = []) {
  const color = ({ name }) => classes.find((info) => info.name === name)?.color;
  return card({ title: "Scores by class", about: `On the ${split} images, at full size` },
    table(metrics.per_class,
      ["Class", (one) => row(color(one) && swatch(color(one)), one.name)],
      ["IoU", ({ iou }) => meter(iou, score(iou))],
      ["Dice", ({ dice }) => score(dice), "number"],
      ["Precision", ({ precision }) => score(precision), "number"],
      ["Recall", ({ recall }) => score(recall), "number"],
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
