export class ApiError extends Error {
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

/** A template tag for paths, which escapes what is put into them. */
export const url = (parts, ...values) => String.raw({ raw: parts }, ...values.map(encodeURIComponent));

export async function send(method, path, body) {
  const isJson = body !== undefined && !(body instanceof Blob);
  const headers = body && { "Content-Type": isJson ? "application/json" : "application/octet-stream" };
  const response = await fetch(path, { method, headers, body: isJson ? JSON.stringify(body) : body }).catch(() => {
    throw new ApiError(0, "The service does not answer. Check that it is running.");
  });
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({}));
  throw new ApiError(response.status, problem.detail ?? `The service answered ${response.status}.`);
}

export const call = async (method, path, body) => (await send(method, path, body)).json();
export const get = (path) => call("GET", path);

/** The items of every page of a list. */
export async function list(path) {
  const address = new URL(path, location);
  const items = [];
  for (;;) {
    const page = await get(address);
    items.push(...page.items);
    if (page.next == null) return items;
    address.searchParams.set("cursor", page.next);
  }
}
