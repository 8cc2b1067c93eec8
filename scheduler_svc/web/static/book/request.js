// What the form says: read from the address, written back to it, and turned into the body of a check.

import { parameters, remember } from "../base/address.js";
import { amounts, isBytes } from "../base/amounts.js";
import { iso, readLength, readTime } from "../base/time.js";

const DEMAND = "demand.";
const WHERE = "where.";

export function readRequest() {
  const given = parameters();
  const under = (prefix) =>
    Object.fromEntries(
      Object.entries(given)
        .filter(([name]) => name.startsWith(prefix))
        .map(([name, value]) => [name.slice(prefix.length), value]),
    );
  return {
    source: given.workflow ? "workflow" : "amount",
    workflow: given.workflow ?? "",
    on: given.on ?? "",
    instance: given.instance ?? "",
    demand: under(DEMAND),
    nodes: given.nodes ?? "",
    where: under(WHERE),
    same: given.same ?? "",
    name: given.name ?? "",
    length: given.for ?? "2h",
    window: given.window ?? "",
    start: readTime(given.start),
    wait: "wait" in given,
    preempt: "preempt" in given,
    priority: given.preempt || "50",
  };
}

export function rememberRequest(request) {
  const only = (source, value) => (request.source === source ? value : null);
  const former = Object.keys(parameters()).filter(
    (name) => name.startsWith(DEMAND) || name.startsWith(WHERE),
  );
  const under = (prefix, values) =>
    Object.fromEntries(Object.entries(values).map(([name, value]) => [prefix + name, only("amount", value)]));
  remember({
    workflow: only("workflow", request.workflow),
    on: only("amount", request.on),
    instance: only("amount", request.instance),
    ...Object.fromEntries(former.map((name) => [name, null])),
    ...under(DEMAND, request.demand),
    nodes: only("amount", request.nodes),
    ...under(WHERE, request.where),
    same: only("amount", request.same),
    name: only("amount", request.name),
    for: only("amount", request.length),
    window: only("workflow", request.window),
    start: request.start && iso(request.start),
    wait: request.wait ? 1 : null,
    preempt: request.preempt ? request.priority : null,
  });
}

/** The workflow that the form describes, or nothing while it is incomplete. */
export function workflowOf(request, workflows) {
  if (request.source === "workflow") return workflows.find(({ id }) => id === request.workflow);
  const given = Object.entries(request.demand).filter(([, text]) => text.trim());
  const demand = Object.fromEntries(
    given.map(([name, text]) => [name, Number.isFinite(+text) ? +text : text.trim()]),
  );
  const nodes = request.nodes ? Number(request.nodes) : undefined;
  const what = nodes > 1 ? `${nodes} nodes` : amounts(demand) || "A whole instance";
  const where = Object.fromEntries(Object.entries(request.where).filter(([, value]) => value));
  const step = { id: "main", resource: request.on, demand, nodes, where, same: request.same || undefined };
  return request.on ? { name: request.name.trim() || `${what} on ${request.on}`, steps: [step] } : null;
}

export function questionOf(request, workflow) {
  const plain = request.source === "amount";
  const length = (plain ? request.length : request.window).trim();
  const mistake = !workflow
    ? { amount: "Choose a resource.", workflow: "Choose a workflow." }[request.source]
    : (length || plain) && !readLength(length)
      ? "Give a length such as 90min, 2h or 1d 12h."
      : plain && missingUnit(request.demand);
  if (mistake) return { mistake };
  const body = {
    start: request.start ? iso(request.start) : undefined,
    duration_s: readLength(length) ?? undefined,
    when_possible: request.wait,
    ...(request.preempt && { preemption: true, priority: Number(request.priority) }),
    ...(plain && request.instance && { selected_instances: { [request.on]: request.instance } }),
  };
  return request.source === "workflow"
    ? { workflowId: workflow.id, request: body }
    : { request: { ...body, workflow } };
}

/** The service would read a bare 32 as 32 bytes, which nobody means. */
function missingUnit(demand) {
  const bare = Object.entries(demand).find(([name, text]) => isBytes(name) && +text > 0 && +text < 1e6);
  return bare && `Give the ${bare[0]} a unit, as in ${+bare[1]}Gi or ${+bare[1]}GB.`;
}
