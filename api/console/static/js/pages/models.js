import { call, list, url } from "../api.js";
import { asName, moment } from "../format.js";
import { dropZone, field, form, input, openDialog } from "../forms.js";
import { go, modelAddress, refOf, tryAddress } from "../navigation.js";
import { footnotes, listedMiou } from "../scores.js";
import { badge, button, card, empty, heading, link, row, table } from "../widgets.js";
import { newJob } from "./job-form.js";

export const aliasBadges = ({ aliases }) => aliases.map((alias) => badge(alias, "alias"));

export const noModels = () =>
  empty("No models yet", "A model appears here when its training job ends.", button("Train a model", () => newJob(), "primary"));

export async function modelsPage() {
  const versions = (await list("/v1/models")).flatMap((model) => model.versions);
  return [
    heading("Models", { about: "Every version, with the scores of what it serves.", actions: button("Import a bundle", importBundle) }),
    card({}, !versions.length ? noModels() : table(versions,
      ["Model", (version) => row(link(modelAddress(refOf(version)), refOf(version)), aliasBadges(version))],
      ["Encoder", ({ encoder }) => encoder, "minor"],
      ["Classes", ({ class_count }) => class_count, "number minor"],
      ["Val mIoU", ({ metrics }) => listedMiou(metrics.val), "number"],
      ["Test mIoU", ({ metrics }) => listedMiou(metrics.test), "number"],
      ["Created", ({ created_at }) => moment(created_at), "number muted minor"],
      ["", (version) => link(tryAddress(refOf(version)), "Try it"), "number minor"]), footnotes(versions)),
  ];
}

function importBundle() {
  let bundle;
  const name = input({ name: "name", required: true });
  const zone = dropZone({ title: "Drop a bundle here", hint: "A model downloaded from this or another server" }, (file) => {
    bundle = file;
    name.value ||= asName(file.name.replace(/(-\d+)?\.\w+$/, ""));
  });
  async function submit(values) {
    if (!bundle) throw new Error("Choose a bundle first.");
    go(modelAddress(refOf(await call("POST", url`/v1/models/${values.name}/versions`, bundle))));
  }
  openDialog({ title: "Import a bundle" }, form({ action: "Import", submit }, zone, field("Model name", name)));
}
