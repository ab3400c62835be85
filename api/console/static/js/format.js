const NONE = "–";

export const score = (value) => value?.toFixed(3) ?? NONE;
export const count = (value) => value?.toLocaleString("en") ?? NONE;
export const compact = (value) => value?.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 3 }) ?? NONE;
export const plural = (number, noun, nouns = `${noun}s`) => `${count(number)} ${number === 1 ? noun : nouns}`;
export const moment = (time) => new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);

export function percent(share) {
  if (share > 0 && share < 0.0001) return "<0.01%";
  return `${(share * 100).toFixed(share > 0 && share < 0.01 ? 2 : 1)}%`;
}

export function milliseconds(value) {
  if (value == null) return NONE;
  return value < 1000 ? `${value.toFixed(value < 10 ? 1 : 0)} ms` : `${(value / 1000).toFixed(1)} s`;
}

export function duration(seconds) {
  if (seconds == null) return NONE;
  const whole = Math.round(seconds);
  if (whole < 60) return `${whole} s`;
  if (whole < 3600) return `${Math.floor(whole / 60)} min ${whole % 60} s`;
  return `${Math.floor(whole / 3600)} h ${Math.floor((whole % 3600) / 60)} min`;
}

/** A recipe's value, short enough for a table cell. */
export function setting(value) {
  if (typeof value === "number") return String(Number.isInteger(value) ? value : Number(value.toPrecision(3)));
  if (Array.isArray(value)) return value.map(setting).join(", ") || NONE;
  if (value instanceof Object) return setting(Object.entries(value).map(([name, part]) => `${name} ${setting(part)}`));
  return String(value ?? NONE);
}

/** A dataset's classes, without the background that tags never name. */
export const classesOf = ({ kind, classes }) => (kind === "tags" ? classes.slice(1) : classes);

/** The nearest valid resource name to a file's or folder's name. */
export const asName = (text) => text.replace(/[^\w.-]+/g, "-").replace(/^[.-]+|-+$/g, "").slice(0, 100);

export const shellQuote = (text) => (/^[\w@%+=:,./-]+$/.test(text) ? text : `'${text.replaceAll("'", `'\\''`)}'`);
