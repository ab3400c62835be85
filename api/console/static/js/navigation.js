import { url } from "./api.js";

const POLL_MS = 1000;

export const datasetAddress = (name) => url`#/datasets/${name}`;
export const jobAddress = (id) => url`#/jobs/${id}`;
export const modelAddress = (ref) => `#/models/${ref}`;
export const tryAddress = (ref) => `#/try/${ref}`;
export const refOf = ({ name, version }) => `${name}:${version}`;

export const reload = () => dispatchEvent(new Event("hashchange"));

export function go(address) {
  if (location.hash === address) reload();
  else location.hash = address;
}

/** Shows what `load` gives in a slot, again and again while `isChanging` and the page is open. */
export async function live(place, signal, load, isChanging) {
  const step = (data) => {
    place.show(data);
    if (isChanging(data)) setTimeout(() => signal.aborted || load().catch(() => data).then(step), POLL_MS);
  };
  step(await load());
  return place;
}
