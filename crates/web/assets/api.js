// Calls the server. The token is a header and never a cookie, so another site cannot borrow it.

const TOKEN = "undercroft-token";
const CALLER = "undercroft-caller";
/** Relative to the page, so that a proxy may put a prefix before both. */
const ROOT = new URL("..", import.meta.url);

export class ApiError extends Error {
  /** @param {number} status Zero if there was no answer. @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** Fires `change` at signing in and out. */
export const session = new EventTarget();

export const isSignedIn = () => sessionStorage.getItem(TOKEN) !== null;

/** Whose token it is. This only shapes the pages; the server decides. @returns {{name: string, role: string}} */
export const caller = () => JSON.parse(sessionStorage.getItem(CALLER) ?? "{}");

export const isReader = () => caller().role === "reader";

/** Fails with an `ApiError` if the server refuses the token. @param {string} token */
export async function signIn(token) {
  sessionStorage.setItem(CALLER, JSON.stringify(await send("api/v1/whoami", {}, token)));
  sessionStorage.setItem(TOKEN, token);
  session.dispatchEvent(new Event("change"));
}

export function signOut() {
  sessionStorage.removeItem(TOKEN);
  session.dispatchEvent(new Event("change"));
}

/** A tag for paths, which escapes what is put into them. @param {TemplateStringsArray} parts @param {string[]} values */
export const path = (parts, ...values) => String.raw(parts, ...values.map(encodeURIComponent));

/** @typedef {{method?: string, body?: unknown, signal?: AbortSignal}} Options */

/** @param {string} route @param {Options} options @param {string} token */
async function send(route, { method, body, signal }, token) {
  const headers = { Authorization: `Bearer ${token}`, "X-OpenStack-Ironic-API-Version": "1.96" };
  const request = new Request(new URL(route, ROOT), {
    method,
    signal,
    headers,
    credentials: "omit",
    cache: "no-store",
    body:
      body === undefined || body instanceof Blob
        ? body
        : new Blob([JSON.stringify(body)], { type: "application/json" }),
  });
  const response = await fetch(request).catch(() => {
    throw new ApiError(0, "The server does not answer.");
  });
  const answer = response.headers.get("Content-Type")?.includes("json") ? await response.json() : null;
  if (response.ok) return answer;
  const message = answer?.error_message
    ? JSON.parse(answer.error_message).faultstring
    : answer?.error?.message;
  throw new ApiError(response.status, message ?? `The server answered ${response.status}.`);
}

/** @template T @param {string} route @param {Options} options @returns {Promise<T>} */
export async function call(route, options = {}) {
  try {
    return await send(route, options, sessionStorage.getItem(TOKEN) ?? "");
  } catch (error) {
    if (error instanceof ApiError && error.status === 401 && isSignedIn()) signOut();
    throw error;
  }
}

/** Gives `null` for what does not exist. @template T @param {string} route @returns {Promise<T | null>} */
export async function find(route) {
  try {
    return await call(route);
  } catch (error) {
    if (error instanceof ApiError && error.status === 404) return null;
    throw error;
  }
}

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));
