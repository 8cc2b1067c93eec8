// The address holds what a view shows, so that it can be shared.

import { withQuery } from "./api.js";

const SETTLE_MS = 150; // browsers limit how often the address may change
let pending = {};
let timer;
let navigated = () => {};

export const viewName = () => location.pathname.split("/").pop();

const read = (query) => Object.fromEntries(new URLSearchParams(query));

/** They include the changes that have yet to reach the address. */
export const parameters = () => read(withQuery("", { ...read(location.search), ...pending }));

export const link = (view, query) => withQuery(`./${view}`, query);

function flush() {
  clearTimeout(timer);
  history.replaceState(null, "", link(viewName(), parameters()) + location.hash);
  pending = {};
}

/** Change some parameters, without a step in the history. A null removes one. */
export function remember(changes) {
  Object.assign(pending, changes);
  clearTimeout(timer);
  timer = setTimeout(flush, SETTLE_MS);
}

/** Change some parameters as a step in the history. The view shows the change itself. */
export function step(changes) {
  flush();
  history.pushState(null, "", link(viewName(), { ...parameters(), ...changes }));
}

export function navigate(href) {
  flush();
  history.pushState(null, "", href);
  navigated();
}

export function onNavigate(listener) {
  navigated = listener;
  addEventListener("popstate", () => {
    pending = {};
    listener();
  });
  document.addEventListener("click", (event) => {
    const href = event.target.closest("a")?.getAttribute("href");
    if (!href?.startsWith("./") || event.defaultPrevented || event.ctrlKey || event.metaKey || event.shiftKey)
      return;
    event.preventDefault();
    navigate(href);
  });
}
