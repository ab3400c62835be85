import { get, list, url } from "../api.js";
import { lineChart } from "../chart.js";
import { h } from "../dom.js";
import { compact, duration, milliseconds, score, setting } from "../format.js";
import { jobAddress } from "../navigation.js";
import { card, download, heading, link, notice, table } from "../widgets.js";

// A title, the field, its format, and how the best value is picked.
const MEASURES = [
  ["Status", "status", setting],
  ["Dataset", "dataset", setting],
  ["Recipe", "preset", setting],
  ["Encoder", "encoder", setting],
  ["Decoder", "decoder", setting],
  ["Runs", "runs", setting],
  ["Parameters", "parameters", compact],
  ["Training time", "training_s", duration],
  ["Served as", "precision", setting],
  ["Time per image", "latency_ms", milliseconds, Math.min],
  ["Validation mIoU", "val_miou", score, Math.max],
  ["Validation Dice", "val_dice", score, Math.max],
  ["Test mIoU", "test_miou", score, Math.max],
  ["Test Dice", "test_dice", score, Math.max],
  ["Test AUPR", "test_aupr", score, Math.max],
  ["Validation tag AUPR", "val_tag_aupr", score, Math.max],
];

async function bestCurve({ job: id }) {
  const job = await get(url`/v1/jobs/${id}`);
  const run = job.result?.best_run ?? job.runs[0]?.id;
  return run ? (await get(url`/v1/runs/${run}`)).history.map(({ epoch, miou }) => [epoch, miou]) : [];
}

export async function comparePage(ids) {
  const path = url`/v1/comparison?jobs=${ids}`;
  const jobs = await list(path);
  const curves = await Promise.all(jobs.map(bestCurve));
  const name = (job) => (job.kind === "train" && job.model) || `${job.kind} …${job.job.slice(-6)}`;
  const isAlike = jobs.every(({ dataset }) => dataset === jobs[0].dataset);

  const cell = (job) => ([, key, format, pick]) => {
    const values = jobs.map((other) => other[key]).filter((value) => value != null);
    const isBest = isAlike && values.length > 1 && job[key] === pick?.(...values);
    const spread = job[`${key}_std`];
    return [h("span", { class: isBest && "best" }, format(job[key])), spread != null && h("small", {}, ` ± ${score(spread)}`)];
  };
  return [
    heading("Compare jobs", { actions: download(`${path}&format=csv`, "Download CSV") }),
    !isAlike && notice("warning", "These jobs used different datasets, so their scores do not rank them."),
    jobs.map((job) => job.note && notice("warning", `For ${name(job)}: ${job.note}`)),
    h("div", { class: jobs.length > 2 ? "stack" : "columns", style: { "align-items": "start" } },
      card({}, table(MEASURES.filter(([, key]) => jobs.some((job) => job[key] != null)),
        ["", ([title]) => title, "muted"],
        ...jobs.map((job) => [link(jobAddress(job.job), name(job)), cell(job), "number wrap"]))),
      curves.flat().some(([, miou]) => miou != null) && h("div", { class: "columns halves" }, card({ title: "Validation mIoU", about: "By epoch, for each job's best run" },
        lineChart("Validation mIoU by epoch", jobs.map((job, index) => ({ name: name(job), points: curves[index] })))))),
  ];
}
