import { h } from "../dom.js";
import { field, form, input } from "../forms.js";
import { heading } from "../widgets.js";

export function signInPage(signIn) {
  const hint = [h("code", {}, "segserve keys show"), " prints the owner's key."];
  return h("section", { class: "card narrow" },
    heading("Sign in", { about: "Open the link that the service printed, or type a key." }),
    form({ action: "Sign in", submit: ({ key }) => signIn(key) },
      field("API key", input({ name: "key", type: "password", required: true, "data-focus": true }), hint)));
}
