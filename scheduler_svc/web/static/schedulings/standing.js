// What a scheduling is and how it stands, in a few words. A summary has all that these need.

import { amounts, count } from "../base/amounts.js";
import { badge } from "../base/controls.js";
import { now, seconds } from "../base/time.js";

const STATES = {
  running: ["Running", "good", "play"],
  confirmed: ["Confirmed", "own", "yes"],
  held: ["Held", "warn", "clock"],
  confirming: ["Confirming", "warn", "clock"],
  waiting: ["Waiting", "warn", "clock"],
  completed: ["Completed", "", "yes"],
  cancelled: ["Cancelled", "", "no"],
  expired: ["Expired", "", "clock"],
  preempted: ["Preempted", "bad", "warning"],
};

export const pathOf = (scheduling) => `v1/schedulings/${encodeURIComponent(scheduling.scheduling_id)}`;

export const nameOf = (scheduling) => scheduling.name || "Unnamed";

/** It was preempted, and will be booked again. */
export const isWaiting = ({ state, when_possible }) => state === "preempted" && Boolean(when_possible);

/** The occurrences that are not over, soonest first. */
export const comingOf = ({ occurrences = [] }) =>
  occurrences
    .filter(({ state }) => ["held", "confirming", "confirmed"].includes(state))
    .sort((a, b) => a.start.localeCompare(b.start));

/** Of a scheduling or an occurrence. A series runs only while one of its occurrences does. */
export function isRunning(each) {
  if (each.occurrences) return each.occurrences.some(isRunning);
  return each.state === "confirmed" && (each.phase ? each.phase === "active" : seconds(each.start) <= now());
}

export const stateBadge = (each) =>
  badge(...STATES[isRunning(each) ? "running" : isWaiting(each) ? "waiting" : each.state]);

export const badges = (scheduling) => [
  scheduling.at_risk && badge("At risk", "bad", "warning"),
  stateBadge(scheduling),
];

/** "4 nodes of 8 GPU". */
export function sizeText({ demand, nodes = 1, copies = 1 }) {
  if (!demand) return count(nodes * copies, "whole instance");
  const many = nodes > 1 ? `${nodes} nodes of ` : copies > 1 ? `${copies} copies of ` : "";
  return many + amounts(demand);
}

/** "lyon/gpu · 4 GPU". */
export const whatOf = ({ resources = [], size, occurrences }) =>
  [resources.join(", "), occurrences ? count(occurrences.length, "occurrence") : size && sizeText(size)]
    .filter(Boolean)
    .join(" · ");
