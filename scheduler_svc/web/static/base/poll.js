// Keeping a view current.

import { service } from "./api.js";

const RETRY_MS = 2000;
const IDLE_SHARE = 5; // a slow answer stretches the pause, so that no page keeps its server busy

export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/**
 * Run `work` now, and again and again while the page is visible. Runs never overlap.
 * Returns a function that asks for a run at once.
 */
export function poll({ signal, everyMs, onProblem = () => {} }, work) {
  let timer, running, wanted;

  async function run() {
    clearTimeout(timer);
    wanted = running;
    if (running || signal.aborted || document.hidden) return;
    running = true;
    const began = performance.now();
    try {
      await work();
    } catch (problem) {
      if (problem.status === undefined) reportError(problem);
      else onProblem(problem);
    }
    running = false;
    const took = Math.min(performance.now() - began, everyMs);
    timer = setTimeout(run, wanted ? 0 : Math.max(everyMs, took * IDLE_SHARE));
  }

  document.addEventListener("visibilitychange", run, { signal });
  service.addEventListener("online", run, { signal });
  queueMicrotask(run);
  return run;
}

/** Like `poll`, until `work` has succeeded once. */
export function untilLoaded({ signal, onProblem }, work) {
  const loaded = new AbortController();
  const either = AbortSignal.any([signal, loaded.signal]);
  poll({ signal: either, everyMs: RETRY_MS, onProblem }, () => work().then(() => loaded.abort()));
}
