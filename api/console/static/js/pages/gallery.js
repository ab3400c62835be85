import { get, url } from "../api.js";
import { fill, h } from "../dom.js";
import { classesOf } from "../format.js";
import { openDialog, select } from "../forms.js";
import { viewer } from "../viewer.js";
import { button, card, loading, notice, row, swatch } from "../widgets.js";

const PAGE = 15;
const THUMBNAIL = 448;
const ENLARGED = 2048;

const classesIn = (dataset, { tags }) => dataset.classes.filter(({ id }) => tags.includes(id));

export function gallery(dataset) {
  const hasMasks = dataset.kind === "masks";
  const choice = (label, choices) => select({ "aria-label": label, onchange: () => load() }, choices);
  const split = choice("Split", [["", "All splits"], ...Object.keys(dataset.splits)]);
  const present = choice("Class", [["", "All classes"], ...classesOf(dataset).map(({ id, name }) => [id, name])]);
  const kind = choice("Show", hasMasks ? [["overlay", "With labels"], ["image", "Images only"]] : ["image"]);
  const grid = h("div", { class: "gallery" });
  const footer = row();
  let latest = 0;

  const tile = (sample) =>
    h("button", { type: "button", title: sample.name, onclick: () => enlarge(dataset, sample) },
      h("img", {
        src: `${sample[`${kind.value}_url`]}?size=${THUMBNAIL}`,
        alt: "",
        loading: "lazy",
        style: { "aspect-ratio": Object.keys(dataset.image_sizes)[0].replace("x", "/") },
      }),
      h("small", {}, hasMasks ? sample.name.split("/").at(-1) : classesIn(dataset, sample).map(({ name }) => name).join(", ") || "No tags"));

  async function load(cursor = "") {
    const turn = ++latest;
    const filters = Object.entries({ limit: PAGE, cursor, split: split.value, class_id: present.value });
    const query = new URLSearchParams(filters.filter(([, value]) => value !== ""));
    if (!cursor) fill(grid, loading());
    try {
      const { items, next } = await get(url`/v1/datasets/${dataset.name}/samples?` + query);
      if (turn !== latest) return;
      if (!cursor) fill(grid, !items.length && h("p", { class: "muted" }, "No image matches."));
      grid.append(...items.map(tile));
      fill(footer, next && button("Show more", () => load(next)));
    } catch (error) {
      fill(footer, notice("error", error.message));
    }
  }

  load();
  return card({ title: "Images", actions: [Object.keys(dataset.splits).length > 1 && split, present, hasMasks && kind] }, grid, footer);
}

function enlarge(dataset, sample) {
  const { name, size: [width, height], image_url, overlay_url } = sample;
  const picture = (address) => `${address}?size=${ENLARGED}`;
  const labels = overlay_url && h("img", { src: picture(overlay_url), alt: "", draggable: "false" });
  openDialog({ title: name, wide: true },
    viewer({ src: picture(image_url), alt: `${name} with its labels`, width, height, opacity: 1 }, labels),
    h("div", { class: "row names" }, classesIn(dataset, sample).map(({ name, color }) => row(swatch(color), name))));
}
