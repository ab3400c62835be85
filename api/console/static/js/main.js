import { send } from "./api.js";
import { fill } from "./dom.js";
import { sentence } from "./format.js";
import { reload } from "./navigation.js";
import { comparePage } from "./pages/compare.js";
import { datasetPage } from "./pages/dataset.js";
import { datasetsPage } from "./pages/datasets.js";
import { jobPage } from "./pages/job.js";
import { jobsPage } from "./pages/jobs.js";
import { modelPage } from "./pages/model.js";
import { modelsPage } from "./pages/models.js";
import { referencePage } from "./pages/reference.js";
import { signInPage } from "./pages/sign-in.js";
import { tryPage } from "./pages/try.js";
import { button, card, empty, linkButton, loading, toast } from "./widgets.js";

// For each section: its own page, and the page of one of its items.
const PAGES = new Map([
  ["datasets", [datasetsPage, datasetPage]],
  ["jobs", [jobsPage, jobPage]],
  ["compare", [jobsPage, comparePage]],
  ["models", [modelsPage, modelPage]],
  ["try", [tryPage, tryPage]],
  ["reference", [referencePage]],
]);

const main = document.querySelector("main");
const signOut = document.querySelector("#sign-out");
let leaving = new AbortController();

// The cookie is hidden from scripts. Remembering that there is one spares a request that must fail.
const isSignedIn = () => localStorage.getItem("signed-in") !== null;

async function signIn(credentials) {
  await send("POST", "/v1/session", credentials);
  localStorage.setItem("signed-in", "");
}

function forgetSession() {
  localStorage.removeItem("signed-in");
  reload();
}

async function spendToken() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token === null) return;
  history.replaceState(null, "", "#/datasets");
  await signIn({ token }).catch((error) => isSignedIn() || toast("error", error.message));
}

function draw(section, item, signal) {
  if (section !== "reference" && !isSignedIn()) return signInPage((key) => signIn({ key }).then(reload));
  const page = PAGES.get(section)?.[item ? 1 : 0];
  if (page) return page(item && decodeURIComponent(item), signal);
  return card({}, empty("There is no such page", "Check the address.", linkButton("#/datasets", "Go to datasets")));
}

async function route() {
  leaving.abort();
  leaving = new AbortController();
  const { signal } = leaving;
  await spendToken();
  const [, section = "datasets", item] = location.hash.split("/");
  for (const tab of document.querySelectorAll("nav a")) {
    tab.ariaCurrent = tab.hash === `#/${section === "compare" ? "jobs" : section}` ? "page" : null;
  }
  signOut.hidden = !isSignedIn();
  document.querySelectorAll("dialog").forEach((dialog) => dialog.close());
  fill(main, loading());

  let content;
  try {
    content = await draw(section || "datasets", item, signal);
  } catch (error) {
    if (error.status === 401) return forgetSession();
    content = card({}, empty("This page did not load", sentence(error.message), button("Try again", reload)));
  }
  if (signal.aborted) return;
  fill(main, content);
  (main.querySelector("[data-focus]") ?? main).focus({ preventScroll: true });
}

signOut.onclick = () => send("DELETE", "/v1/session").then(forgetSession, (error) => toast("error", error.message));
addEventListener("hashchange", route);
route();
