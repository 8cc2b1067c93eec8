// What the form says: read from the address, written back to it, and turned into a check and a sentence.

import { parameters, remember } from "../base/address.js";
import { amounts, count, dimensionName, inOrder, missingUnit } from "../base/amounts.js";
import { ZONE, clock, format, iso, length, moment, now, readLength, readTime, toDate } from "../base/time.js";
import { dimensionsOf } from "../chart/filters.js";

export const ANYWHERE = "*/*";
export const MOST_TIMES = 1000;

const DEMAND = "demand.";
const WHERE = "where.";
const FIRST_DEMAND = { gpu: "1", cpu: "4", storage: "100GB" };
const BLANK = " "; // keeps an emptied field in the address, where a missing one would get its default

const weekday = format({ weekday: "long" });

/** For each way to repeat at the time of the first start: its days in a cron line, and in words. */
const REPEATS = {
  daily: () => ["*", "every day"],
  weekdays: () => ["1-5", "every weekday"],
  weekly: (start) => [toDate(start).getDay(), start ? `every ${weekday(start)}` : "every week"],
};

/** Whether a name such as `lyon/gpu` is among those that a pattern with `*` stands for. */
export const covers = (pattern, name) =>
  pattern.split("/").every((part, at) => part === "*" || part === name.split("/")[at]);

export const resourcesOn = (on, resources) =>
  resources.filter((each) => covers(on, each.resource) && (on !== ANYWHERE || each.kind === "compute"));

/** A modest amount of what these resources are mainly for. */
function firstDemand(resources) {
  const [main] = dimensionsOf(resources);
  return Object.fromEntries(Object.entries(FIRST_DEMAND).filter(([name]) => name === main));
}

/** The fields that go with a choice of resource. Amounts are kept only if they name what it is mainly for. */
export function switchedTo(on, request, resources) {
  const chosen = resourcesOn(on, resources);
  const dimensions = dimensionsOf(chosen);
  const kept = filled(request.demand).filter(([name]) => dimensions.includes(name));
  const keeps = kept.some(([name]) => name === dimensions[0]);
  const demand = keeps ? Object.fromEntries(kept) : firstDemand(chosen);
  return { on, demand, instance: "", nodes: "", where: {}, same: "" };
}

export const filled = (texts) => Object.entries(texts).filter(([, text]) => text.trim());

/** `start` is null for right away, or for none picked yet, and NaN while its field is incomplete. */
export function readRequest({ me, resources, workflows }) {
  const given = Object.fromEntries(Object.entries(parameters()).map(([name, text]) => [name, text.trim()]));
  const under = (prefix) =>
    Object.fromEntries(
      Object.entries(given)
        .filter(([name]) => name.startsWith(prefix))
        .map(([name, value]) => [name.slice(prefix.length), value]),
    );
  const time = (name) => (name in given ? (readTime(given[name]) ?? NaN) : null);
  const computing = resourcesOn(ANYWHERE, resources);
  const on = given.on || (computing.length > 1 ? ANYWHERE : (computing[0] ?? resources[0]).resource);
  // A link that names a request, and no start, asks for right away, which only the timeline can show.
  const show = given.show ?? (Object.keys(given).length ? "timeline" : "times");
  const demand = under(DEMAND);
  return {
    show: show === "timeline" ? show : "times",
    source: "workflow" in given ? "workflow" : "amount",
    workflow: given.workflow || (workflows[0]?.id ?? ""),
    on,
    instance: given.instance ?? "",
    demand: Object.keys(demand).length ? demand : firstDemand(resourcesOn(on, resources)),
    nodes: given.nodes ?? "",
    where: under(WHERE),
    same: given.same ?? "",
    name: given.name ?? "",
    length: given.for ?? "2h",
    window: given.window ?? "",
    start: time("start"),
    finishBy: time("by"),
    repeat: given.repeat === "cron" || Object.hasOwn(REPEATS, given.repeat) ? given.repeat : "",
    cron: given.cron ?? "",
    count: given.count ?? "5",
    skip: "skip" in given,
    wait: "wait" in given,
    preempt: "preempt" in given && !("wait" in given) && me.role !== "user",
    priority: parameters().preempt ? given.preempt : "50",
  };
}

export function rememberRequest(request) {
  const only = (source, value) => (request.source === source ? value : null);
  const time = (value) => (Number.isNaN(value) ? BLANK : value && iso(value));
  const former = Object.keys(parameters()).filter(
    (name) => name.startsWith(DEMAND) || name.startsWith(WHERE),
  );
  const under = (prefix, values, blank) =>
    Object.fromEntries(
      Object.entries(values).map(([name, value]) => [prefix + name, only("amount", value || blank)]),
    );
  remember({
    workflow: only("workflow", request.workflow || BLANK),
    on: only("amount", request.on),
    instance: only("amount", request.instance),
    ...Object.fromEntries(former.map((name) => [name, null])),
    ...under(DEMAND, request.demand, filled(request.demand).length ? null : BLANK),
    nodes: only("amount", request.nodes),
    ...under(WHERE, request.where),
    same: only("amount", request.same),
    name: request.name,
    for: only("amount", request.length || BLANK),
    window: only("workflow", request.window),
    start: time(request.start),
    by: time(request.finishBy),
    repeat: request.repeat,
    cron: request.repeat === "cron" ? request.cron : null,
    count: request.repeat ? request.count || BLANK : null,
    skip: request.repeat && request.skip ? 1 : null,
    wait: request.wait ? 1 : null,
    preempt: request.preempt ? request.priority || BLANK : null,
    show: request.show,
  });
}

/** The workflow that the form describes, unless it names a stored one that does not exist. */
export function workflowOf(request, workflows) {
  if (request.source === "workflow") return workflows.find(({ id }) => id === request.workflow);
  const { on, same } = request;
  const nodes = request.nodes ? Number(request.nodes) : undefined;
  const demand = demandOf(request);
  // The title has no amount, which a resize would make untrue.
  const what = dimensionName(inOrder(Object.keys(demand))[0] ?? "Whole nodes");
  const where = Object.fromEntries(filled(request.where));
  const step = { id: "main", resource: on, demand, nodes, where, same: same || undefined };
  return { name: on.includes("*") ? what : `${what} on ${on}`, steps: [step] };
}

const demandOf = ({ demand }) =>
  Object.fromEntries(
    filled(demand).map(([name, text]) => [name, Number.isFinite(+text) ? +text : text.trim()]),
  );

/** The field that has the length. */
export const lengthField = ({ source }) => (source === "amount" ? "length" : "window");

/** Waiting and preempting are offered only on the timeline, and not for a series. */
export const mayWaitOrPreempt = ({ show, repeat }) => show === "timeline" && !repeat;

/** Whether the user has yet to say when. A cron line says so itself, and on the timeline no start is right away. */
export const lacksStart = ({ start, show, repeat }) =>
  !start && repeat !== "cron" && (show === "times" || Boolean(repeat));

export function mistakeOf(request, workflows) {
  const text = request[lengthField(request)].trim();
  const isAmount = request.source === "amount";
  const isCount = (given, most) => /^\d+$/.test(given) && given >= 1 && given <= most;
  if (!workflowOf(request, workflows)) return "Choose a stored workflow.";
  if ((text || isAmount) && !readLength(text)) return "Give a length such as 90min, 2h or 1d 12h.";
  const unitAdvice = isAmount && missingUnit(request.demand);
  if (unitAdvice) return unitAdvice;
  if (isAmount && request.nodes && !isCount(request.nodes, Infinity)) return "Give a whole number of nodes.";
  if (Number.isNaN(request.finishBy)) return "Give both a day and a time to finish by, or neither.";
  if (request.finishBy && request.finishBy < now()) return "The time to finish by has passed.";
  if (request.repeat && !isCount(request.count, MOST_TIMES)) return "Repeat it from 1 to 1,000 times.";
  if (request.repeat === "cron" && !request.cron.trim()) return "Give a cron line, such as 0 22 * * mon-fri.";
  if (request.show === "timeline" && Number.isNaN(request.start))
    return "Give the start a day and a time, or choose Right away.";
  if (mayWaitOrPreempt(request) && request.preempt && !isCount(request.priority, 100))
    return "Give a priority from 1 to 100.";
}

/** The question for the card. */
export function questionOf(request, workflows) {
  const mistake = mistakeOf(request, workflows);
  if (mistake) return { mistake };
  const sentence = sentenceOf(request, workflows);
  if (!lacksStart(request)) return { ...checkOf(request, workflows), sentence };
  const how =
    request.show === "times"
      ? "One click holds it, and then you confirm."
      : "Click a lane for its first start.";
  return { title: "Pick a time", mistake: how, sentence };
}

/** `{workflowId, request}` of a form that has no mistake. */
export function checkOf(request, workflows) {
  const workflow = workflowOf(request, workflows);
  const { source, start, finishBy, repeat } = request;
  const body = {
    name: request.name.trim() || undefined,
    start: start && !(repeat === "cron" && request.show === "times") ? iso(start) : undefined,
    duration_s: readLength(request[lengthField(request)]) ?? undefined,
    finish_by: finishBy ? iso(finishBy) : undefined,
    ...(mayWaitOrPreempt(request) && request.wait && { when_possible: true }),
    ...(mayWaitOrPreempt(request) && request.preempt && { preemption: true, priority: +request.priority }),
    ...(repeat && {
      cron: cronOf(request),
      timezone: ZONE,
      count: +request.count,
      skip_conflicts: request.skip,
    }),
    ...(source === "amount" &&
      request.instance && { selected_instances: { [request.on]: request.instance } }),
  };
  return source === "workflow"
    ? { workflowId: workflow.id, request: body }
    : { request: { ...body, workflow } };
}

function cronOf({ repeat, cron, start }) {
  if (repeat === "cron") return cron.trim();
  const first = toDate(start);
  return `${first.getMinutes()} ${first.getHours()} * * ${REPEATS[repeat](start)[0]}`;
}

/** "2 nodes with 8 GPU each (model h100) on lyon/hpc, for 2 h, every weekday at 09:00, 5 times." */
function sentenceOf(request, workflows) {
  const { start, finishBy, repeat } = request;
  const total = readLength(request[lengthField(request)]);
  const rule =
    repeat === "cron"
      ? `at each match of “${request.cron.trim()}”`
      : repeat && REPEATS[repeat](start)[1] + (start ? ` at ${clock(start)}` : "");
  const parts = [
    request.source === "amount" ? amountInWords(request) : workflowInWords(workflowOf(request, workflows)),
    total && `for ${length(total, 4)}`,
    repeat && `${rule}, ${count(+request.count, "time")}`,
    mayWaitOrPreempt(request) && request.wait && "at the first free time",
    finishBy && `to finish by ${moment(finishBy)}`,
  ];
  return `${parts.filter(Boolean).join(", ")}.`;
}

function amountInWords(request) {
  const { on, nodes, same, instance } = request;
  const size = amounts(demandOf(request)).replaceAll(" · ", ", ");
  const several = size ? `${nodes} nodes with ${size} each` : `${nodes} whole nodes`;
  const hardware = [...filled(request.where).map((pair) => pair.join(" ")), same && `all in one ${same}`];
  const which = hardware.filter(Boolean).join(", ");
  const place = on === ANYWHERE ? "anywhere" : `on ${on.replace(/^\*\/(.*)/, "$1 at any site")}`;
  return [
    nodes > 1 ? several : size || "A whole node",
    which && `(${which})`,
    place,
    instance && `(${instance})`,
  ]
    .filter(Boolean)
    .join(" ");
}

const workflowInWords = ({ id, name, steps }) =>
  `The workflow ${name || id} (${count(steps.length, "step")})`;
