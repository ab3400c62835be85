import { call, get, send, url } from "../api.js";
import { h, slot } from "../dom.js";
import { classesOf, count, percent, plural, sentence } from "../format.js";
import { deleteButton, field, folded, form, input, openDialog, parseJson } from "../forms.js";
import { go, live, reload } from "../navigation.js";
import { badge, button, card, download, empty, fileList, heading, loading, meter, notice, progress, row, stats, swatch, table } from "../widgets.js";
import { gallery } from "./gallery.js";
import { newJob } from "./job-form.js";

const LEVELS = ["error", "warning", "info"];
const FINDINGS_SHOWN = 5;

export const datasetPage = (name, signal) =>
  live(slot(report), signal, () => get(url`/v1/datasets/${name}`), ({ status }) => status === "scanning");

const rescan = (dataset, changes) => call("PATCH", url`/v1/datasets/${dataset.name}`, changes).then(reload);

function report(dataset) {
  const { name, status, origin, path, sources } = dataset;
  const isStored = ["upload", "labelled"].includes(origin);
  const remove = () => send("DELETE", url`/v1/datasets/${name}`).then(() => go("#/datasets"));
  const head = heading(name, {
    status: [badge(status), dataset.model_labelled && badge("model-labelled")],
    about: { mounted: `Folder ${path}`, upload: "Uploaded", labelled: "Masks made by a model. Download them to correct them in a labelling tool.", merged: `Merged from ${sources.join(", ")}` }[origin],
    actions: [
      deleteButton(name, isStored ? "The service's copy of its files is deleted too." : "Its files are not touched.", remove),
      button("Rescan", () => editOptions(dataset)),
      isStored && download(url`/v1/datasets/${name}/download`, "Download"),
      status === "ready" && button("Train a model", () => newJob(name), "primary"),
    ],
  });
  if (status === "scanning") return [head, card({}, loading("Reading the images and labels…"), progress(dataset.progress))];
  if (status === "failed") {
    const action = button("Change options and rescan", () => editOptions(dataset), "primary");
    return [head, card({}, empty("The folder could not be read", sentence(dataset.error), action))];
  }
  const sizes = Object.keys(dataset.image_sizes);
  return [
    head,
    stats(
      ["Images", count(dataset.samples), Object.entries(dataset.splits).map(([split, images]) => `${images} ${split}`).join(" · ")],
      ["Classes", classesOf(dataset).length, dataset.overlapping ? "may overlap" : dataset.kind === "tags" ? "tags only" : "one to a pixel"],
      ["Size", sizes[0]?.replace("x", "×"), sizes.length > 1 ? "and other sizes" : Object.keys(dataset.color_modes).join(", ")],
      ["Read as", dataset.layout.replaceAll("_", " "), `encoding: ${dataset.encoding.kind.replaceAll("_", " ")}`]),
    h("div", { class: "columns" }, classBalance(dataset), findings(dataset)),
    gallery(dataset),
  ];
}

const classBalance = (dataset) =>
  card({ title: "Classes", actions: button("Edit classes", () => editClasses(dataset)) },
    table(classesOf(dataset),
      ["Class", ({ name, color }) => row(swatch(color), name)],
      dataset.kind === "masks" && ["Share of pixels", ({ share }) => meter(share, percent(share))],
      dataset.kind === "masks"
        ? ["Images", ({ images }) => count(images), "number"]
        : ["Images", ({ images }) => meter(images / dataset.samples, count(images))],
      dataset.kind === "masks" && ["Median object", ({ object_sizes: sizes }) => (sizes ? `${Math.round(sizes.median)} px` : "–"), "number minor"]));

function findings({ findings: found }) {
  const worstFirst = found.toSorted((a, b) => LEVELS.indexOf(a.level) - LEVELS.indexOf(b.level));
  const shown = Math.max(FINDINGS_SHOWN, found.filter(({ level }) => level !== "info").length);
  const notices = worstFirst.map(({ level, message, files }) => notice(level, message, fileList(files)));
  return card({ title: "Findings" },
    found.length
      ? [notices.slice(0, shown), found.length > shown && folded(plural(found.length - shown, "more note"), notices.slice(shown))]
      : h("p", { class: "empty muted" }, "Nothing looks wrong."));
}

function editOptions(dataset) {
  const current = dataset.origin === "merged" ? { class_map: dataset.class_map } : dataset.options;
  const text = h("textarea", { name: "options", rows: 6 }, JSON.stringify(current, null, 2));
  const submit = ({ options }) => rescan(dataset, parseJson(options, "The options"));
  openDialog({ title: "Scan again" }, form({ action: "Rescan", submit },
    field("Options, as JSON", text, "They override what is detected. The API page lists them under DatasetChanges.")));
}

/** One line for each class as the files name it, so that every earlier change can be taken back. */
function editableClasses({ origin, options, class_map: classMap, classes }) {
  const entries = Object.entries(classMap);
  const renamed = new Map(origin === "merged" ? entries.filter(([, name]) => name) : Object.entries(options.rename ?? {}));
  const ignored = origin === "merged" ? entries.filter(([, name]) => !name).map(([key]) => key) : (options.ignore ?? []);
  const targets = new Set(renamed.values());
  const untouched = classes.map(({ name }) => name).filter((name) => !targets.has(name));
  return [...new Set([...untouched, ...renamed.keys(), ...ignored.map(String)])].map((source) => {
    const name = renamed.get(source) ?? source;
    return { source, name, color: classes.find((info) => info.name === name)?.color, ignored: ignored.map(String).includes(source) };
  });
}

function editClasses(dataset) {
  const lines = editableClasses(dataset);
  function submit(values) {
    const edited = lines.map(({ source }, index) => [source, values[`ignore-${index}`] ? null : values[`name-${index}`].trim()]);
    const changes = edited.filter(([source, name]) => name !== source || edited.some(([other, to]) => other !== source && to === name));
    return rescan(dataset, dataset.origin === "merged" ? { class_map: Object.fromEntries(changes) } : {
      rename: Object.fromEntries(changes.filter(([, name]) => name !== null)),
      ignore: changes.filter(([, name]) => name === null).map(([source]) => source),
    });
  }
  openDialog({ title: "Edit classes" }, form({ action: "Save and rescan", submit },
    h("p", { class: "muted" }, "Give classes the same name to merge them. Ignored pixels count in neither training nor scores. Your files are not changed."),
    table(lines,
      ["In the files", ({ source, color }) => row(swatch(color ?? "none"), source)],
      ["Name", ({ source, name }, index) => input({ name: `name-${index}`, value: name, required: true, "aria-label": `Name of ${source}` })],
      ["Ignore", ({ source, ignored }, index) => input({ type: "checkbox", name: `ignore-${index}`, checked: ignored, "aria-label": `Ignore ${source}` }), "number"])));
}
