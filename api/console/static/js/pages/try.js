import { activations } from "../activations.js";
import { get, list, send, url } from "../api.js";
import { fill, h, svg } from "../dom.js";
import { milliseconds, percent, shellQuote } from "../format.js";
import { dropZone, select } from "../forms.js";
import { refOf, tryAddress } from "../navigation.js";
import { viewer } from "../viewer.js";
import { button, card, heading, loading, notice, row, swatch, toast } from "../widgets.js";
import { noModels } from "./models.js";

const BACKGROUND = /^(_*background_*|bg)$/i;

export async function tryPage(asked) {
  const refs = (await list("/v1/models")).flatMap(({ versions }) => versions.map(refOf));
  if (!refs.length) return [heading("Try it"), card({}, noModels())];
  let model = await get(url`/v1/models/${asked ?? refs[0]}`);
  let file;
  let latest = 0;

  const picker = (title, large) =>
    dropZone({ title, hint: "or click to choose one", accept: "image/*,.tif,.tiff", large }, (chosen) => segment(chosen));
  const result = h("div", { class: "slot" }, card({}, picker("Drop an image here", true)));

  async function segment(chosen) {
    file = chosen;
    const turn = ++latest;
    fill(result, card({}, loading("Segmenting…")));
    const content = await segmented(model, file, picker("Drop another image")).catch((error) =>
      card({}, notice("error", error.message), picker("Drop another image", true)));
    if (turn === latest) fill(result, content);
  }

  async function changeModel({ target }) {
    history.replaceState(null, "", tryAddress(target.value));
    model = await get(url`/v1/models/${target.value}`);
    if (file) await segment(file);
  }

  const models = select({ "aria-label": "Model", onchange: (event) => changeModel(event).catch((error) => toast("error", error.message)) }, refs, refOf(model));
  return [heading("Try it", { about: "See what a model makes of an image. The image is not stored.", actions: models }), result];
}

/** The file as the browser shows it, or the service's own overlay for a format that browsers cannot read. */
async function backdrop(file, request) {
  const picture = h("img", { src: URL.createObjectURL(file) });
  return picture.decode().then(() => picture.src, async () => URL.createObjectURL(await (await request("overlay")).blob()));
}

/** The maps take a second pass, which the mask need not wait for. */
function evidence(model, request) {
  const place = h("div", { class: "slot" }, card({}, loading("Drawing the activation maps…")));
  request("activations")
    .then(async (reply) => activations(await reply.json(), model.classes))
    .catch((error) => notice("error", error.message))
    .then((content) => fill(place, content));
  return place;
}

async function segmented(model, file, picker) {
  const path = `/v1/models/${refOf(model)}/segment`;
  const request = (format) => send("POST", `${path}?format=${format}`, file);
  const response = await request("geojson");
  const { bbox: [, , width, height], features } = await response.json();
  const regions = Map.groupBy(features, ({ properties }) => properties.class_id);

  const layer = svg("svg", { viewBox: `0 0 ${width} ${height}`, preserveAspectRatio: "none" });
  const legend = model.classes.filter(({ id }) => regions.has(id)).map(({ id, name, color }) => {
    const rings = regions.get(id).flatMap(({ geometry }) => geometry.coordinates);
    const area = regions.get(id).reduce((sum, { properties }) => sum + properties.area, 0);
    const shape = svg("path", { d: rings.map((ring) => `M${ring.join(" ")}Z`).join(""), fill: color, stroke: color }, svg("title", {}, name));
    const toggle = h("input", { type: "checkbox", checked: !BACKGROUND.test(name) });
    toggle.onchange = () => shape.toggleAttribute("hidden", !toggle.checked);
    toggle.onchange();
    layer.append(shape);
    return h("label", {}, toggle, swatch(color), h("span", { class: "name" }, name), h("small", {}, percent(area / (width * height))));
  });

  const save = (format, suffix) => async () => {
    const href = URL.createObjectURL(await (await request(format)).blob());
    h("a", { href, download: file.name.replace(/\.\w+$/, "") + suffix }).click();
  };
  const curl = [
    `curl ${shellQuote(location.origin + path)}`,
    '-H "Authorization: Bearer $SEGSERVE_API_KEY"',
    `--data-binary ${shellQuote(`@${file.name}`)} -o mask.png`,
  ].join(" \\\n  ");
  const copy = () => navigator.clipboard.writeText(curl).then(() => toast("info", "Copied."));
  const elapsed = Number(response.headers.get("Server-Timing").match(/total;dur=([\d.]+)/)[1]);
  const src = await backdrop(file, request);

  return [
    h("div", { class: "with-side" },
      card({}, viewer({ src, alt: `${file.name} with its predicted classes`, width, height }, layer)),
      card({ title: "Classes found", about: `${width}×${height} in ${milliseconds(elapsed)}` },
        legend.length ? h("div", { class: "legend" }, legend) : h("p", { class: "muted" }, "None in this image."),
        row(button("Save mask", save("png", ".mask.png")), button("Save overlay", save("overlay", ".overlay.jpg"))),
        picker)),
    model.formats.includes("activations") && evidence(model, request),
    card({ title: "The same from a script", actions: navigator.clipboard && button("Copy", copy) }, h("pre", {}, curl)),
  ];
}
