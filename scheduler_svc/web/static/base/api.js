// Calls to the service. Addresses are relative, so the pages also work behind a proxy's path prefix.

import { setClock } from "./time.js";
import { plain } from "./wording.js";

const TIMEOUT_MS = 15_000;
const GATEWAY_FAULTS = [502, 504];
const KEY = "scheduler-token";
const SIGN_IN = "scheduler-signed-in-at"; // a new sign-in changes it, and a renewal of the token does not
const PROJECT = "scheduler-project";

/**
 * Emits `online`, `offline`, `token` when the caller or its project changes, `renewed` when the same caller has
 * a fresh token, and `refused` when the token is rejected.
 */
export const service = new EventTarget();
let online = true;
let renew = async () => {};

/** The service's problem document, with its `detail` put for people as `message`. `status` is 0 when no answer came. */
export class Problem extends Error {
  constructor(facts) {
    super(plain(facts.detail));
    Object.assign(this, facts);
  }
}

export const token = () => sessionStorage.getItem(KEY) ?? localStorage.getItem(KEY);

export function setToken(value, { lasting = false } = {}) {
  for (const storage of [sessionStorage, localStorage]) storage.removeItem(KEY);
  if (!value) sessionStorage.removeItem(PROJECT);
  if (value) (lasting ? localStorage : sessionStorage).setItem(KEY, value);
  if (value && lasting) localStorage.setItem(SIGN_IN, Date.now());
  else localStorage.removeItem(SIGN_IN);
  service.dispatchEvent(new Event("token"));
}

export const tokenStorage = () => (sessionStorage.getItem(KEY) ? sessionStorage : localStorage);

/** `action` runs before each call, and may replace a token that is about to expire. */
export const renewWith = (action) => (renew = action);

export const freshToken = () => renew().then(token);

export function replaceToken(value) {
  tokenStorage().setItem(KEY, value);
  service.dispatchEvent(new Event("renewed"));
}

// Tabs without a token of their own share one, which any of them may renew, replace or drop.
addEventListener("storage", ({ key, newValue }) => {
  if (sessionStorage.getItem(KEY)) return;
  if (key === KEY && newValue) service.dispatchEvent(new Event("renewed"));
  else if (key === SIGN_IN) service.dispatchEvent(new Event("token"));
});

/** Chosen for each tab, so that a switch in one does not change whom another books for. */
export const project = () => sessionStorage.getItem(PROJECT);

export function setProject(name) {
  if (name) sessionStorage.setItem(PROJECT, name);
  else sessionStorage.removeItem(PROJECT);
  service.dispatchEvent(new Event("token"));
}

function setOnline(value) {
  if (online !== value) service.dispatchEvent(new Event((online = value) ? "online" : "offline"));
}

export function withQuery(path, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value != null && value !== "");
  const text = String(new URLSearchParams(given)).replaceAll("%3A", ":").replaceAll("%2F", "/");
  return text ? `${path}?${text}` : path;
}

export const openSocket = (path) => new WebSocket(new URL(path, location.href).href.replace(/^http/, "ws"));

async function exchange(method, path, body, conditions) {
  await renew();
  const headers = { ...conditions, ...(token() && { authorization: `Bearer ${token()}` }) };
  if (project()) headers["x-project"] = project();
  if (body) headers["content-type"] = "application/json";
  const signal = AbortSignal.timeout(TIMEOUT_MS);
  let response, text;
  try {
    response = await fetch(path, {
      method,
      headers,
      signal,
      cache: "no-store",
      body: body && JSON.stringify(body),
    });
    text = await response.text();
  } catch {
    response = null;
  }
  setOnline(Boolean(response) && !GATEWAY_FAULTS.includes(response.status));
  if (!online) throw new Problem({ status: 0, detail: "The service cannot be reached" });
  setClock(response.headers.get("date"));
  if (response.ok) return text;
  if (response.status === 401) service.dispatchEvent(new Event("refused"));
  const explained = response.headers.get("content-type")?.includes("problem+json");
  throw new Problem(
    explained ? JSON.parse(text) : { status: response.status, detail: `HTTP ${response.status}` },
  );
}

export const call = async (method, path, body) => JSON.parse((await exchange(method, path, body)) || "null");

/** Save an item, unless somebody else has changed it since it was `read`, or has created it. */
export async function save(path, read, body) {
  const conditions = read.etag ? { "if-match": read.etag } : { "if-none-match": "*" };
  return JSON.parse(await exchange("PUT", path, body, conditions));
}

/** Remove an item, unless somebody else has changed it since it was `read`. */
export const remove = (path, read) => exchange("DELETE", path, undefined, { "if-match": read.etag });

export const get = (path, query) => call("GET", withQuery(path, query));

/** The items of a list, up to about `most`, and whether there are more. */
export async function some(path, query, most) {
  const items = [];
  let cursor;
  do {
    const page = await get(path, { ...query, cursor, limit: Math.min(1000, most - items.length) });
    items.push(...page.items);
    cursor = page.next;
  } while (cursor && items.length < most);
  return { items, more: Boolean(cursor) };
}

export const all = async (path, query) => (await some(path, query, Infinity)).items;

/** A plain link could not carry the token. */
export async function download(path, filename) {
  const href = URL.createObjectURL(new Blob([await exchange("GET", path)]));
  Object.assign(document.createElement("a"), { href, download: filename }).click();
  URL.revokeObjectURL(href);
}
