import { get } from "../api.js";
import { h, slot } from "../dom.js";
import { duration, moment } from "../format.js";
import { datasetAddress, go, jobAddress, live, modelAddress, refOf } from "../navigation.js";
import { footnotes, listedMiou } from "../scores.js";
import { badge, button, card, empty, heading, link, progress, row, table, toast } from "../widgets.js";
import { newJob } from "./job-form.js";

const PAGE = 50;
const VERBS = { train: "Train", tune: "Tune on", evaluate: "Score", predict: "Segment with", label: "Label with" };

export const jobTitle = ({ kind, request }) => `${VERBS[kind]} ${request.model_name ?? request.model ?? request.dataset}`;
export const statusCell = (work) => row(badge(work.status), work.status === "running" && progress(work.progress));

export async function jobsPage(_, signal) {
  const ticked = new Set();
  const older = [];
  let olderNext;

  const tick = (job) => h("input", {
    type: "checkbox",
    checked: ticked.has(job.id),
    "aria-label": `Compare ${jobTitle(job)}`,
    onchange: ({ target }) => (target.checked ? ticked.add(job.id) : ticked.delete(job.id)),
  });

  async function load() {
    const { items, next } = await get(`/v1/jobs?brief=true&limit=${PAGE}`);
    const jobs = [...items, ...older.filter(({ id }) => !items.some((job) => job.id === id))];
    return { jobs, next: older.length ? olderNext : next };
  }

  async function showOlder(cursor) {
    const page = await get(`/v1/jobs?brief=true&limit=${PAGE}&cursor=${cursor}`);
    older.push(...page.items);
    olderNext = page.next;
    listing.show(await load());
  }

  const listing = slot(({ jobs, next }) => card({},
    jobs.length ? jobTable(jobs, tick) : empty(
      "Nothing has been trained yet",
      "Choose a dataset and how many minutes to spend. The rest is worked out from your data.",
      button("Train your first model", () => newJob(), "primary")),
    footnotes(jobs),
    next && row(button("Show older jobs", () => showOlder(next)))));

  const compare = () => (ticked.size > 1 ? go(`#/compare/${[...ticked]}`) : toast("info", "Tick two or more jobs to compare them."));
  return [
    heading("Jobs", {
      about: "Training, tuning, scoring and labelling.",
      actions: [button("Compare", compare), button("Train a model", () => newJob(), "primary")],
    }),
    await live(listing, signal, load, ({ jobs }) => jobs.some(({ finished_at }) => !finished_at)),
  ];
}

const jobTable = (jobs, tick) =>
  table(jobs,
    ["Job", (job) => row(tick(job), link(jobAddress(job.id), jobTitle(job)))],
    ["Status", statusCell],
    ["Dataset", ({ dataset }) => dataset && link(datasetAddress(dataset), dataset), "minor"],
    ["Model", ({ model }) => model && link(modelAddress(refOf(model)), refOf(model)), "minor"],
    ["Val mIoU", ({ metrics }) => listedMiou(metrics.val), "number minor"],
    ["Test mIoU", ({ metrics }) => listedMiou(metrics.test), "number minor"],
    ["Training", ({ seconds }) => duration(seconds || null), "number minor"],
    ["Created", ({ created_at }) => moment(created_at), "number muted minor"]);
