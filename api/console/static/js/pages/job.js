import { get, send, url } from "../api.js";
import { lineChart } from "../chart.js";
import { fill, h, slot } from "../dom.js";
import { compact, duration, milliseconds, moment, plural, score, setting } from "../format.js";
import { deleteButton } from "../forms.js";
import { datasetAddress, go, modelAddress, refOf, reload, tryAddress } from "../navigation.js";
import { captions, caveats, classScores, confusionMatrix, headlines, tagScores } from "../scores.js";
import { badge, button, card, download, fileList, foldedCard, heading, link, linkButton, loading, notice, progress, row, stats, table } from "../widgets.js";
import { trainBestRecipe } from "./job-form.js";
import { jobTitle, statusCell } from "./jobs.js";

const STAGES = {
  scan: "Waiting for the dataset's scan",
  prepare: "Splitting the dataset",
  train: "Training",
  publish: "Compiling and testing the model",
  choose: "Choosing the best trial",
  evaluate: "Scoring",
  predict: "Segmenting",
  label: "Labelling",
  stop: "Saving a checkpoint and stopping",
};

export const runName = ({ fold, trial }) => (trial == null ? `Fold ${fold}` : `Trial ${trial}`);

export async function jobPage(id, signal) {
  let job = await get(url`/v1/jobs/${id}`);
  const epochs = new Map();
  const [head, state, outcome, charts, runs] = [jobHeading, activity, jobOutcome, curves, runTable].map(slot);
  const sample = preview();
  let frame;

  function show() {
    const { progress: _, seconds, runs: __, ...settled } = job;
    const history = [...epochs.values()];
    const shown = history.findLast(({ run_id, miou }) => miou != null && run_id === (job.result?.best_run ?? run_id));
    head.show(settled);
    state.show(job);
    outcome.show(settled, job.finished_at && seconds);
    charts.show(job.finished_at && !history.length ? [] : job.runs.map(({ id, fold, trial }) => ({ id, fold, trial })), history, job.metrics.val);
    runs.show(job.runs, job.result?.best_run);
    if (shown) sample.show(shown);
  }

  const events = new EventSource(url`/v1/jobs/${id}/events`);
  signal.addEventListener("abort", () => events.close());
  events.addEventListener("epoch", ({ data }) => {
    const epoch = JSON.parse(data);
    epochs.set(`${epoch.run_id} ${epoch.epoch}`, epoch);
    cancelAnimationFrame(frame);
    frame = requestAnimationFrame(show);
  });
  events.addEventListener("job", ({ data }) => {
    job = JSON.parse(data);
    if (job.finished_at) events.close();
    show();
  });
  show();
  return [
    head, state, outcome, charts, sample, runs,
    ["train", "tune"].includes(job.kind) && fetchedCard("Recipe and files", () => recipeAndFiles(job)),
    fetchedCard("Log", async () => h("pre", {}, (await (await send("GET", url`/v1/jobs/${id}/logs`)).text()) || "Nothing yet.")),
  ];
}

/** A folded card that loads its content each time it is opened. */
function fetchedCard(title, load) {
  const content = h("div", { class: "slot" }, loading());
  const element = foldedCard(title, content);
  element.ontoggle = async () => element.open && fill(content, await load().catch((error) => notice("error", error.message)));
  return element;
}

function jobHeading(job) {
  const { id, status, dataset, model } = job;
  const remove = () => send("DELETE", url`/v1/jobs/${id}`).then(() => go("#/jobs"));
  return heading(jobTitle(job), {
    status: badge(status),
    about: [dataset && [link(datasetAddress(dataset), dataset), " · "], moment(job.created_at), " · ", h("code", {}, id)],
    actions: [
      job.finished_at
        ? deleteButton("this job", "Its checkpoints, log and pictures go. Its model stays.", remove)
        : button("Cancel", () => send("POST", url`/v1/jobs/${id}/cancel`), "danger"),
      ["failed", "cancelled"].includes(status) && button("Resume", () => send("POST", url`/v1/jobs/${id}/resume`).then(reload), "primary"),
      job.result?.best_recipe && button("Train the best recipe", () => trainBestRecipe(job), "primary"),
      ["evaluate", "predict"].includes(job.kind) && job.artifacts.map((file) => download(file.url, file.name)),
      job.result?.dataset && linkButton(datasetAddress(job.result.dataset), `Open ${job.result.dataset}`, "primary"),
      model && [linkButton(modelAddress(refOf(model)), `Open ${refOf(model)}`), linkButton(tryAddress(refOf(model)), "Try it", "primary")],
    ],
  });
}

function secondsLeft({ stage, progress: done, time_budget_s: budget, seconds }) {
  if (stage !== "train") return null;
  if (budget) return budget * Math.max(0, 1 - done / 0.95);
  return done > 0.05 && seconds ? (seconds * (1 - done)) / done : null;
}

function activity(job) {
  if (job.finished_at) return null;
  const left = secondsLeft(job);
  const title = job.status === "queued" && job.stage !== "scan" ? "Waiting for a free worker" : STAGES[job.stage];
  const figures = `${Math.floor(job.progress * 100)}%${left ? ` · about ${duration(left)} left` : ""}`;
  return card({ title, actions: h("span", { class: "muted" }, figures) }, progress(job.progress));
}

function jobOutcome({ kind, status, error, notes, metrics, result }, seconds) {
  const failed = Object.entries(result?.failed ?? {}).map(([file, reason]) => `${file}: ${reason}`);
  return [
    error && notice("error", error),
    status === "cancelled" && notice("info", "This job was cancelled. Resume continues it from its last checkpoint."),
    failed.length > 0 && notice("warning", `${plural(result.failed_count, "image")} could not be segmented.`, fileList(failed)),
    status === "succeeded" && stats(
      ...headlines(metrics, kind === "evaluate" ? "Overall" : "Test"),
      result.images != null && ["Images", compact(result.images)],
      seconds > 0 && ["Training time", duration(seconds)],
      result.latency_ms != null && ["Time per image", milliseconds(result.latency_ms), `served as ${result.precision}`]),
    caveats(metrics),
    result?.unknown_classes.length > 0 && notice("warning", `Not scored, because the model lacks them: ${result.unknown_classes.join(", ")}.`),
    notes.length > 0 && notice("info", notes.join("\n")),
    kind === "evaluate" && metrics.test && h("div", { class: "columns" },
      classScores("scored", metrics.test), confusionMatrix(metrics.test), tagScores("scored", metrics.test)),
  ];
}

function curves(runs, history, validation) {
  if (!runs.length) return null;
  const series = (run, name, measure) => ({
    name,
    points: history.filter(({ run_id }) => run_id === run.id).map((epoch) => [epoch.epoch, epoch[measure]]),
  });
  const eachRun = (measure) => runs.map((run) => series(run, runName(run), measure));
  const [scores, losses] = runs.length > 1
    ? [eachRun("miou"), eachRun("loss")]
    : [[series(runs[0], "mIoU", "miou"), series(runs[0], "Dice", "dice")], [series(runs[0], "Training", "loss"), series(runs[0], "Validation", "val_loss")]];
  // Without validation masks there is a loss to follow, but no score.
  const isUnscored = history.some(({ val_loss, miou }) => val_loss != null && miou == null);
  return h("div", { class: isUnscored ? "columns halves" : "columns" },
    !isUnscored && card({ title: runs.length > 1 ? "Validation mIoU" : "Validation scores", about: "By epoch, at the network's resolution" }, lineChart("Validation scores by epoch", scores)),
    card({ title: runs.length > 1 ? "Training loss" : "Loss", about: "By epoch" }, lineChart("Loss by epoch", losses)),
    tagScores("validation", validation));
}

/** It keeps one image element, so that the last picture stays until the next has come. */
function preview() {
  const picture = h("img", { class: "picture", alt: "An image beside its true and predicted labels" });
  const element = card({ title: "Sample prediction", about: "Redrawn after each epoch" },
    h("figure", {}, captions("Image", "Truth", "Prediction"), picture));
  element.hidden = true;
  picture.onload = picture.onerror = ({ type }) => (element.hidden = type === "error");
  element.show = ({ run_id, epoch }) => {
    const address = url`/v1/runs/${run_id}/preview?epoch=${epoch}`;
    if (picture.getAttribute("src") !== address) picture.src = address;
  };
  return element;
}

function runTable(runs, best) {
  if (runs.length < 2) return null;
  const tuned = [...new Set(runs.flatMap(({ params }) => Object.keys(params ?? {})))];
  const onTags = runs.some(({ metrics }) => metrics?.tags);
  const measures = onTags
    ? [["Tag precision", (metrics) => metrics?.tags.precision], ["Tag recall", (metrics) => metrics?.tags.recall]]
    : [["Val mIoU", (metrics) => metrics?.miou], ["Val Dice", (metrics) => metrics?.dice]];
  return card({ title: runs[0].trial == null ? "Folds" : "Trials" },
    table(runs,
      ["Run", (run) => row(runName(run), run.id === best && badge("best", "alias"))],
      ["Status", statusCell],
      ...tuned.map((name) => [name.replaceAll("_", " "), ({ params }) => setting(params?.[name]), "number"]),
      ...measures.map(([title, pick]) => [title, ({ metrics }) => score(pick(metrics)), "number"]),
      ["Time", ({ seconds }) => duration(seconds), "number"]));
}

export const recipeTable = (recipe, reasons = {}) =>
  table(Object.entries(recipe).filter(([, value]) => value != null).sort(([a], [b]) => (b in reasons) - (a in reasons)),
    ["Setting", ([name]) => h("code", {}, name)],
    ["Value", ([, value]) => setting(value)],
    Object.keys(reasons).length > 0 && ["Why", ([name]) => reasons[name], "prose muted"]);

async function recipeAndFiles(job) {
  const id = job.result?.best_run ?? job.runs[0]?.id;
  const run = id && (await get(url`/v1/runs/${id}`));
  if (!run?.recipe) return h("p", { class: "muted" }, "The recipe is settled when training starts.");
  return [row([...job.artifacts, ...run.artifacts].map((file) => download(file.url, file.name))), recipeTable(run.recipe, run.reasons)];
}
