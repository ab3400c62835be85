import { call, list, url } from "../api.js";
import { fill, h, slot } from "../dom.js";
import { asName, classesOf, count, moment } from "../format.js";
import { dropZone, field, folded, form, input, openDialog, parseJson } from "../forms.js";
import { datasetAddress, go, live } from "../navigation.js";
import { badge, button, card, empty, heading, link, row, swatch, table } from "../widgets.js";

const SWATCHES_SHOWN = 12;

export async function datasetsPage(_, signal) {
  const listing = slot((datasets) => card({}, datasets.length ? datasetTable(datasets) : empty(
    "Start with your labelled images",
    "Pick a folder or drop a zip. Masks, COCO, VOC, YOLO and LabelMe files are read as they are, with no conversion.",
    button("Add your first dataset", addDataset, "primary"))));
  const isScanning = (datasets) => datasets.some(({ status }) => status === "scanning");
  return [
    heading("Datasets", { about: "Labelled images to learn from.", actions: button("Add dataset", addDataset, "primary") }),
    await live(listing, signal, () => list("/v1/datasets"), isScanning),
  ];
}

function datasetTable(datasets) {
  const warnings = ({ findings }) => findings.filter(({ level }) => level !== "info").length;
  return table(datasets,
    ["Name", ({ name, model_labelled }) => row(link(datasetAddress(name), name), model_labelled && badge("model-labelled"))],
    ["Status", ({ status }) => badge(status)],
    ["Labels", ({ kind }) => kind, "minor"],
    ["Classes", (dataset) => row(classesOf(dataset).length, classesOf(dataset).slice(0, SWATCHES_SHOWN).map(({ color }) => swatch(color))), "minor"],
    ["Images", ({ samples }) => count(samples), "number"],
    ["Warnings", warnings, "number minor"],
    ["Added", ({ created_at }) => moment(created_at), "number muted minor"]);
}

async function addDataset() {
  let archive;
  const name = input({ name: "name", required: true, oninput: () => (name.dataset.typed = true) });
  const suggest = (text) => name.dataset.typed || (name.value = asName(text));
  const path = input({ name: "path", placeholder: "The data root itself", onchange: () => browse(path.value) });
  const folders = h("div", { class: "folders", role: "group", "aria-label": "Folders" });

  async function browse(folder) {
    const parts = folder.split("/").filter(Boolean);
    const hadFocus = folders.contains(document.activeElement);
    path.value = folder;
    suggest(parts.at(-1) ?? "");
    const inside = await list(url`/v1/folders?path=${folder}`).catch((error) => error);
    fill(folders,
      folder !== "" && button("← Back", () => browse(parts.slice(0, -1).join("/"))),
      inside.length
        ? inside.map((entry) => button(`${entry.name}/`, () => browse(entry.path)))
        : h("p", { class: "muted" }, inside.message ?? "No folders in here."));
    if (hadFocus) folders.querySelector("button")?.focus();
  }

  const mounted = h("div", { class: "stack" }, field("Folder under the data root", path), folders);
  const options = folded("Override what is detected",
    field("Options, as JSON", h("textarea", { name: "options", rows: 3, placeholder: '{"layout": "coco"}' })));
  const zone = dropZone({ title: "Or drop a zip here", hint: "or click to choose one", accept: ".zip" }, (file) => {
    archive = file;
    mounted.hidden = options.hidden = true;
    suggest(file.name.replace(/\.zip$/i, ""));
  });

  async function submit(values) {
    if (archive) await call("POST", url`/v1/datasets/${values.name}/upload`, archive);
    else await call("POST", "/v1/datasets", { ...parseJson(values.options, "The options"), name: values.name, path: values.path ?? "." });
    go(datasetAddress(values.name));
  }

  await browse("");
  openDialog({ title: "Add a dataset" }, form({ action: "Add and scan", submit }, mounted, zone, field("Name", name), options));
}
