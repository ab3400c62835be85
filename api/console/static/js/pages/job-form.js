import { call, get, list, url } from "../api.js";
import { h } from "../dom.js";
import { field, fields, folded, form, input, openDialog, parseJson, select } from "../forms.js";
import { go, jobAddress, refOf } from "../navigation.js";
import { empty, linkButton } from "../widgets.js";

const number = (attributes) => input({ type: "number", ...attributes });
const optional = (text, factor = 1) => text && Number(text) * factor;
const start = async (path, request) => go(jobAddress((await call("POST", path, request)).id));

const minutesField = () =>
  field("Minutes", number({ name: "minutes", min: 0.01, step: "any", placeholder: "Automatic" }), "Shared among folds or trials");
const foldsField = () => field("Folds", number({ name: "folds", min: 2, max: 20, placeholder: "None" }), "To cross-validate");

async function datasetsWithMasks() {
  const datasets = await list("/v1/datasets");
  return datasets.filter(({ status, kind }) => status !== "failed" && kind !== "tags").map(({ name }) => name);
}

const noDatasets = () =>
  empty("There is no dataset with masks yet", "Add one first.", linkButton("#/datasets", "Go to datasets", "primary"));

export async function newJob(dataset) {
  const [datasets, models, schema] = await Promise.all([datasetsWithMasks(), list("/v1/models"), get("/openapi.json")]);
  const presets = schema.components.schemas.Recipe.properties.preset.enum;

  function submit(values) {
    const request = {
      dataset: values.dataset,
      recipe: { preset: values.preset, ...parseJson(values.overrides, "The overrides") },
      time_budget_s: optional(values.minutes, 60),
      seed: optional(values.seed),
      init_from: values.init_from,
    };
    if (values.trials && values.folds) throw new Error("Tuning uses one validation split. Clear either Folds or Tuning trials.");
    return start("/v1/jobs", values.trials
      ? { ...request, kind: "tune", trials: optional(values.trials) }
      : { ...request, kind: "train", model_name: values.model_name ?? values.dataset, folds: optional(values.folds) });
  }

  openDialog({ title: "Train a model" }, !datasets.length ? noDatasets() : form({ action: "Start training", submit },
    field("Dataset", select({ name: "dataset" }, datasets, dataset)),
    fields(minutesField(), foldsField()),
    folded("More options",
      fields(
        field("Model name", input({ name: "model_name", placeholder: "The dataset's" })),
        field("Recipe", select({ name: "preset" }, presets)),
        field("Start from", select({ name: "init_from" }, [["", "A new network"], ...models.flatMap(({ versions }) => versions.map(refOf))]))),
      fields(
        field("Tuning trials", number({ name: "trials", min: 1, max: 200, placeholder: "None" }), "Search for a recipe first"),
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

export async function newEvaluation(model) {
  const datasets = await datasetsWithMasks();
  const submit = (values) => start("/v1/jobs", { kind: "evaluate", model, ...values });
  openDialog({ title: `Score ${model} on a dataset` }, !datasets.length ? noDatasets() : form({ action: "Score", submit },
    fields(
      field("Dataset", select({ name: "dataset" }, datasets), "Classes are matched by name"),
      field("Split", select({ name: "split" }, [["", "Held-out, if any"], "test", "val", "train", "all"])))));
}
