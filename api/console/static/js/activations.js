import { h } from "./dom.js";
import { openDialog } from "./forms.js";
import { viewer } from "./viewer.js";
import { card, meter, row, swatch, table } from "./widgets.js";

const TAGS_SHOWN = 8;

/** The tags that a model gives an image, and the maps and peaks behind them: a reply in `format=activations`. */
export function activations({ width, height, tags, maps, peaks }, classes) {
  const hasHeads = new Set(maps.map(({ head }) => head)).size > 1;
  const tile = (picture, title) =>
    h("button", { type: "button", onclick: () => openDialog({ title, wide: true }, viewer({ src: picture, alt: title, width, height })) },
      h("img", { src: picture, alt: "", style: { "aspect-ratio": width / height } }), h("small", {}, title));
  const named = ({ name, head }) => (hasHeads ? `${name}, head ${head}` : name);
  const responses = peaks.filter(({ picture }) => picture);
  const color = ({ id }) => classes.find((info) => info.id === id).color;

  return [
    h("div", { class: "with-side" },
      card({
        title: "Activation maps",
        about: tags.some(({ present }) => present)
          ? "Where the evidence for each tag lies, from blue to red. Rings mark the peaks."
          : "No tag is present. This is where the model came closest.",
      }, h("div", { class: "gallery" }, maps.map((map) => tile(map.picture, named(map))))),
      card({ title: "Tags", about: tags.length > TAGS_SHOWN && "The likeliest" },
        table(tags.filter(({ present }, index) => present || index < TAGS_SHOWN),
          ["Tag", (tag) => row(swatch(color(tag)), h("span", { class: tag.present ? "best" : "muted" }, tag.name)), "wrap"],
          ["Score", (tag) => meter(tag.score, tag.score.toFixed(2))]))),
    responses.length > 0 && card({ title: "Peak response maps", about: "The pixels that each peak rests on" },
      h("div", { class: "gallery" }, responses.map((peak) => tile(peak.picture, `${named(peak)} · ${peak.score.toFixed(2)}`)))),
  ];
}
