import { call, get, list, url } from "../api.js";
import { fill, h } from "../dom.js";
import { field, fields, folded, form, input, openDialog, parseJson, select } from "../forms.js";
import { go, jobAddress, refOf } from "../navigation.js";
import { empty, linkButton, notice } from "../widgets.js";

const TAG_RECIPES = ["auto", "prm", "tiny"];

const number = (attributes) => input({ type: "number", ...attributes });
const optional = (text, factor = 1) => text && Number(text) * factor;
const start = async (path, request) => go(jobAddress((await call("POST", path, request)).id));

const minutesField = () =>
  field("Minutes", number({ name: "minutes", min: 0.01, step: "any", placeholder: "Automatic" }), "Shared among folds or trials");
const foldsField = () => field("Folds", number({ name: "folds", min: 2, max: 20, placeholder: "None" }), "To cross-validate");

const usableDatasets = async () => (await list("/v1/datasets")).filter(({ status }) => status !== "failed");
const withMasks = (datasets) => datasets.filter(({ kind }) => kind !== "tags");
const choices = (datasets) =>
  datasets.map(({ name, kind, model_labelled }) => [name, kind === "tags" ? `${name} (tags)` : model_labelled ? `${name} (model-labelled)` : name]);

const noDatasets = () =>
  empty("There is no dataset to use yet", "Add one first.", linkButton("#/datasets", "Go to datasets", "primary"));

export async function newJob(dataset) {
  const [datasets, models, schema] = await Promise.all([usableDatasets(), list("/v1/models"), get("/openapi.json")]);
  const presets = schema.components.schemas.Recipe.properties.preset.enum;
  const chosen = select({ name: "dataset", onchange: () => fit() }, choices(datasets), dataset);
  const [advice, recipe, tuning] = [0, 1, 2].map(() => h("div", { class: "slot" }));

  /** Tags and masks have recipes of their own, and only masks can be tuned on. */
  function fit() {
    const onTags = datasets.find(({ name }) => name === chosen.value)?.kind === "tags";
    fill(advice, onTags && notice("info", "This dataset has only tags. To measure the masks that are learned from them, choose a test dataset."));
    const recipes = onTags ? TAG_RECIPES : presets.filter((name) => name !== "prm");
    fill(recipe, field("Recipe", select({ name: "preset" }, recipes, recipe.querySelector("select")?.value)));
    tuning.hidden = tuning.querySelector("input").disabled = onTags;
  }
  fill(tuning, field("Tuning trials", number({ name: "trials", min: 1, max: 200, placeholder: "None" }), "Search for a recipe first"));
  fit();

  function submit(values) {
    const request = {
      dataset: values.dataset,
      recipe: { preset: values.preset, ...parseJson(values.overrides, "The overrides") },
      time_budget_s: optional(values.minutes, 60),
      seed: optional(values.seed),
      init_from: values.init_from,
    };
    if (values.trials && values.folds) throw new Error("Tuning uses one validation split. Clear either Folds or Tuning trials.");
    if (values.trials && values.test_dataset) throw new Error("Tuning never sees test images. Clear either Test on or Tuning trials.");
    return start("/v1/jobs", values.trials
      ? { ...request, kind: "tune", trials: optional(values.trials) }
      : { ...request, kind: "train", model_name: values.model_name ?? values.dataset, folds: optional(values.folds), test_dataset: values.test_dataset });
  }

  openDialog({ title: "Train a model" }, !datasets.length ? noDatasets() : form({ action: "Start training", submit },
    fields(
      field("Dataset", chosen),
      field("Test on", select({ name: "test_dataset" }, [["", "Its own test split"], ...choices(withMasks(datasets))]))),
    advice,
    fields(minutesField(), foldsField()),
    folded("More options",
      fields(
        field("Model name", input({ name: "model_name", placeholder: "The dataset's" })),
        recipe,
        field("Start from", select({ name: "init_from" }, [["", "A new network"], ...models.flatMap(({ versions }) => versions.map(refOf))]))),
      fields(
        tuning,
        field("Seed", number({ name: "seed", min: 0, placeholder: "0" }))),
      field("Recipe overrides, as JSON", h("textarea", { name: "overrides", rows: 2, placeholder: '{"batch": 8}' })))));
}

export function trainBestRecipe(job) {
  const submit = ({ model_name, minutes, folds }) =>
    start(url`/v1/jobs/${job.id}/train`, { model_name, time_budget_s: optional(minutes, 60), folds: optional(folds) });
  openDialog({ title: "Train the best recipe" }, form({ action: "Start training", submit },
    field("Model name", input({ name: "model_name", value: job.dataset, required: true })),
    fields(minutesField(), foldsField())));
}

export async function newLabels(version, trainedOn) {
  const datasets = await usableDatasets();
  const submit = (values) => start("/v1/jobs", { kind: "label", model: refOf(version), ...values });
  openDialog({ title: `Label images with ${refOf(version)}` }, !datasets.length ? noDatasets() : form({ action: "Make the dataset", submit },
    h("p", { class: "muted" }, "The model's masks become a new dataset, marked model-labelled. Correct them in a labelling tool, or train a faster model on them."),
    fields(
      field("Images of", select({ name: "dataset" }, choices(datasets), trainedOn), "Test images are left out"),
      field("New dataset", input({ name: "name", value: `${version.name}-${version.version}-labels`, required: true })))));
}

export async function newEvaluation(version) {
  const model = refOf(version);
  const usable = await usableDatasets();
  const datasets = choices(version.formats.includes("activations") ? usable : withMasks(usable));
  const submit = (values) => start("/v1/jobs", { kind: "evaluate", model, ...values });
  openDialog({ title: `Score ${model} on a dataset` }, !datasets.length ? noDatasets() : form({ action: "Score", submit },
    fields(
      field("Dataset", select({ name: "dataset" }, datasets), "Classes are matched by name"),
      field("Split", select({ name: "split" }, [["", "Held-out, if any"], "test", "val", "train", "all"])))));
}
