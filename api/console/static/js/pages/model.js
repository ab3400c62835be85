import { call, get, list, send, url } from "../api.js";
import { fill, h } from "../dom.js";
import { compact, milliseconds, moment, plural, score, sentence } from "../format.js";
import { deleteButton, field, form, input, openDialog, select } from "../forms.js";
import { datasetAddress, go, jobAddress, refOf, reload, tryAddress } from "../navigation.js";
import { captions, caveats, classScores, confusionMatrix, headlines, leadingSplit, tagScores } from "../scores.js";
import { button, card, download, foldedCard, heading, link, linkButton, loading, notice, row, stats, table } from "../widgets.js";
import { newEvaluation, newLabels } from "./job-form.js";
import { recipeTable, runName } from "./job.js";
import { aliasBadges } from "./models.js";

const SUSPECTS_SHOWN = 8;

export async function modelPage(asked) {
  const model = await get(url`/v1/models/${asked}`);
  const ref = refOf(model);
  const job = model.job_id && (await get(url`/v1/jobs/${model.job_id}`));
  const runs = await Promise.all((job?.runs ?? []).map(({ id }) => get(url`/v1/runs/${id}`)));
  const served = runs.find(({ id }) => id === job.result.best_run);
  const [split, metrics] = leadingSplit(model.metrics);
  const remove = () => send("DELETE", url`/v1/models/${ref}`).then(() => go("#/models"));

  return [
    heading(ref, {
      status: aliasBadges(model),
      about: [job && [link(jobAddress(job.id), "Trained"), " on ", link(datasetAddress(job.dataset), job.dataset), " · "], moment(model.created_at)],
      actions: [
        deleteButton(ref, "Its weights are deleted for good.", remove),
        button("Download", () => offerDownloads(model)),
        button("Score on…", () => newEvaluation(model)),
        button("Label images…", () => newLabels(model, job?.dataset)),
        button("Promote", () => promote(model)),
        linkButton(tryAddress(ref), "Try it", "primary"),
      ],
    }),
    stats(
      ...headlines(model.metrics),
      job && ["Time per image", milliseconds(job.result.latency_ms), `served as ${model.precision}`],
      ["Size", `${compact(model.size / 1e6)} MB`, served && `${compact(served.parameters)} parameters`]),
    caveats(model.metrics),
    metrics
      ? h("div", { class: "columns" },
        classScores(split, metrics, model.classes), confusionMatrix(metrics), tagScores("validation", model.metrics.val, model.classes))
      : notice("info", "No images were held out for this model. Score it on a dataset to see how good it is."),
    served && worstCases(runs, served),
    job?.result.suspect_labels.length > 0 && suspectLabels(ref, job, served),
    foldedCard("Recipe", model.precision_reason && h("p", { class: "muted" }, sentence(model.precision_reason)), recipeTable(model.recipe, served?.reasons)),
  ];
}

function worstCases(runs, served) {
  const address = ({ artifacts }) => artifacts.find(({ name }) => name === "worst_cases.png")?.url;
  if (!address(served)) return null;
  const picture = h("img", { class: "picture", src: address(served), alt: "Images beside their true and predicted labels" });
  const folds = select({ "aria-label": "Fold", onchange: () => (picture.src = folds.value) }, runs.map((run) => [address(run), runName(run)]), address(served));
  return card({ title: "Worst cases", about: "The validation images with the lowest scores", actions: runs.length > 1 && folds },
    h("figure", {}, captions("Image", "Truth", "Prediction"), picture));
}

const suspectLabels = (ref, job, served) =>
  card({ title: "Suspect labels", about: "Where a network that never saw the image disagrees most with its labels. Either may be wrong." },
    table(job.result.suspect_labels.slice(0, SUSPECTS_SHOWN),
      ["Image", ({ sample }) => sample, "prose"],
      job.runs.length > 1 && ["Held out in", runName],
      ["mIoU", ({ miou }) => score(miou), "number"],
      ["", (suspect) => button("Look", () => inspect(ref, job.dataset, suspect, suspect.fold !== served.fold)), "number"]));

async function inspect(ref, dataset, { sample }, wasTrainedOn) {
  const content = h("div", { class: "slot" }, loading("Segmenting…"));
  openDialog({ title: sample, wide: true }, content);
  try {
    const found = (await list(url`/v1/datasets/${dataset}/samples?search=${sample}`)).find(({ name }) => name === sample);
    if (!found) throw new Error(`This image is no longer in ${dataset}.`);
    const image = await (await send("GET", found.image_url)).blob();
    const predicted = await (await send("POST", url`/v1/models/${ref}/segment?format=overlay`, image)).blob();
    const panels = [URL.createObjectURL(image), found.overlay_url, URL.createObjectURL(predicted)];
    const names = ["Image", "Truth", "Prediction"];
    fill(content,
      h("figure", {}, captions(...names), h("div", { class: "panels" }, panels.map((src, index) =>
        h("img", { class: "picture", src, alt: names[index], onload: () => URL.revokeObjectURL(src) })))),
      wasTrainedOn && h("small", {}, "The served network comes from another fold and trained on this image, so it agrees more than the score says."));
  } catch (error) {
    fill(content, notice("error", error.message));
  }
}

function promote({ name, version, aliases }) {
  const submit = ({ alias }) => call("PUT", url`/v1/models/${name}/aliases/${alias}`, { version }).then(reload);
  const remove = (alias) => button(`Remove ${alias}`, () => send("DELETE", url`/v1/models/${name}/aliases/${alias}`).then(reload), "danger");
  openDialog({ title: `Promote ${name}:${version}` }, form({ action: "Set alias", submit },
    field("Alias", input({ name: "alias", value: "production", required: true }), `Requests for plain ${name} go to its production alias.`),
    aliases.length > 0 && row(aliases.map(remove))));
}

function offerDownloads(model) {
  const offer = (kind, title, about) => h("div", { class: "spread" }, h("div", {}, h("h3", {}, title), h("small", {}, about)), download(url`/v1/models/${refOf(model)}/${kind}`, `Download ${title}`));
  openDialog({ title: `Download ${refOf(model)}` },
    offer("bundle", "Bundle", `${plural(model.members, "network")}, for another server or segcore.load`),
    !model.formats.includes("instances") && offer("onnx", "ONNX", "For any ONNX runtime; takes a few seconds to make"));
}
