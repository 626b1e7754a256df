import { parse, stringify } from "./json.js";

/** A refusal in the server's words, with `pointer`, `line` and `column` where it gave them. */
export class ApiError extends Error {
  constructor(status, { detail, ...place }) {
    super(detail);
    Object.assign(this, place, { status });
  }
}

const UNREACHABLE = "Sidecall's server does not answer. Check that it is running, then try again.";
const SIGNED_OUT = "You are signed out. Sign in again, then reload this page.";

// Signing in from another tab replaces the cookie, after which the page's own token is stale.
const getCsrfToken = () =>
  document.cookie.match(/(?:^|; )csrftoken=(\w+)/)?.[1] ?? document.querySelector("meta[name=csrf-token]")?.content ?? "";

async function send(method, path, body, { signal, idempotencyKey } = {}) {
  const headers = { "X-CSRFToken": getCsrfToken() };
  if (idempotencyKey) headers["Idempotency-Key"] = idempotencyKey;
  const asItIs = body === undefined || body instanceof Blob || body instanceof FormData;
  if (!asItIs) headers["Content-Type"] = "application/json";
  let response, text;
  try {
    response = await fetch(path, { method, headers, signal, body: asItIs ? body : stringify(body) });
    text = await response.text();
  } catch (error) {
    throw signal?.aborted ? error : new ApiError(0, { detail: UNREACHABLE });
  }
  const value = text && response.headers.get("Content-Type")?.includes("json") ? parse(text) : text;
  if (response.ok) return value;
  if (response.status === 401) throw new ApiError(401, { detail: SIGNED_OUT });
  const detail = `The server answered ${response.status} ${response.statusText}.`;
  throw new ApiError(response.status, value?.detail ? value : { detail });
}

export const api = {
  get: (path, options) => send("GET", path, undefined, options),
  post: (path, body, options) => send("POST", path, body, options),
  put: (path, body, options) => send("PUT", path, body, options),
  patch: (path, body, options) => send("PATCH", path, body, options),
  delete: (path, options) => send("DELETE", path, undefined, options),
};
