// What the form says: read from the address, written back to it, and turned into a check request.

import { parameters, remember } from "../base/address.js";
import { amounts, isBytes } from "../base/amounts.js";
import { iso, readLength, readTime } from "../base/time.js";

const DEMAND = "demand.";

export function readWish() {
  const given = parameters();
  const demand = Object.entries(given).filter(([name]) => name.startsWith(DEMAND));
  return {
    source: given.workflow ? "workflow" : "amount",
    workflow: given.workflow ?? "",
    upload: null,
    on: given.on ?? "",
    instance: given.instance ?? "",
    demand: Object.fromEntries(demand.map(([name, value]) => [name.slice(DEMAND.length), value])),
    name: given.name ?? "",
    length: given.for ?? "2h",
    window: given.window ?? "",
    start: readTime(given.start),
    wait: "wait" in given,
    preempt: "preempt" in given,
    priority: given.preempt || "50",
  };
}

export function rememberWish(wish) {
  const only = (source, value) => (wish.source === source ? value : null);
  const former = Object.keys(parameters()).filter((name) => name.startsWith(DEMAND));
  remember({
    workflow: only("workflow", wish.workflow),
    on: only("amount", wish.on),
    instance: only("amount", wish.instance),
    ...Object.fromEntries(former.map((name) => [name, null])),
    ...Object.fromEntries(
      Object.entries(wish.demand).map(([name, value]) => [DEMAND + name, only("amount", value)]),
    ),
    name: only("amount", wish.name),
    for: only("amount", wish.length),
    window: only("workflow", wish.window),
    start: wish.start && iso(wish.start),
    wait: wish.wait ? 1 : null,
    preempt: wish.preempt ? wish.priority : null,
  });
}

/** The workflow that is wished for, as far as it is known. */
export function workflowOf(wish, workflows) {
  if (wish.source === "workflow") return workflows.find(({ id }) => id === wish.workflow);
  if (wish.source === "upload") return wish.upload;
  const given = Object.entries(wish.demand).filter(([, text]) => text.trim());
  const demand = Object.fromEntries(
    given.map(([name, text]) => [name, Number.isFinite(+text) ? +text : text.trim()]),
  );
  const name = wish.name.trim() || `${amounts(demand) || "A whole instance"} on ${wish.on}`;
  return wish.on ? { name, steps: [{ id: "main", resource: wish.on, demand }] } : null;
}

export function questionOf(wish, workflow) {
  const plain = wish.source === "amount";
  const length = (plain ? wish.length : wish.window).trim();
  const mistake = !workflow
    ? { amount: "Choose a resource.", workflow: "Choose a workflow.", upload: "Choose a file." }[wish.source]
    : (length || plain) && !readLength(length)
      ? "Give a length such as 90min, 2h or 1d 12h."
      : plain && missingUnit(wish.demand);
  if (mistake) return { mistake };
  const request = {
    start: wish.start ? iso(wish.start) : undefined,
    duration_s: readLength(length) ?? undefined,
    when_possible: wish.wait,
    ...(wish.preempt && { preemption: true, priority: Number(wish.priority) }),
    ...(plain && wish.instance && { selected_instances: { [wish.on]: wish.instance } }),
  };
  return wish.source === "workflow"
    ? { workflowId: workflow.id, request }
    : { request: { ...request, workflow } };
}

/** The service would read a bare 32 as 32 bytes, which nobody means. */
function missingUnit(demand) {
  const bare = Object.entries(demand).find(([name, text]) => isBytes(name) && +text > 0 && +text < 1e6);
  return bare && `Give the ${bare[0]} a unit, as in ${+bare[1]}Gi or ${+bare[1]}GB.`;
}
