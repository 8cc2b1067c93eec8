// Recognising a request that the caller already holds or has booked. Each hold carries a fingerprint of its
// request in `metadata`, so the service can be asked, from any tab and after any reload.

import { get } from "../base/api.js";
import { iso, now, seconds } from "../base/time.js";

const STANDING = ["held", "confirming", "confirmed"];
const MULTIPLIERS = [0x01000193, 0x5bd1e995];

const sorted = (_, value) =>
  value?.constructor === Object
    ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)))
    : value;

/**
 * Sixteen hex digits. A request stays the same under another title. `crypto.subtle` would do, but pages served
 * over plain HTTP lack it.
 */
export function fingerprintOf({ workflowId, request }) {
  const text = JSON.stringify([workflowId, { ...request, name: undefined }], sorted);
  return MULTIPLIERS.map((multiplier) => {
    let hash = text.length;
    for (let at = 0; at < text.length; at++) {
      hash = Math.imul(hash ^ text.charCodeAt(at), multiplier);
      hash ^= hash >>> 15;
    }
    return (hash >>> 0).toString(16).padStart(8, "0");
  }).join("");
}

/** The caller's holds and bookings with this fingerprint that are not over or moved, newest first. */
export async function twinsOf(fingerprint, request, { project, user }) {
  const query = { q: `fingerprint=${fingerprint}`, project, user, from: iso(now()), order: "newest" };
  const { items } = await get("v1/schedulings", { ...query, summary: true });
  const { start, when_possible: waits, cron, layout } = request;
  const fixesStart = start && !waits && !cron && layout !== "flexible";
  const hasMoved = (each) => fixesStart && seconds(each.start) !== seconds(start);
  return items.filter((each) => STANDING.includes(each.state) && !hasMoved(each));
}
