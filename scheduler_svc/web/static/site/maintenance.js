// This peer's maintenance. Nothing is saved before a dry run has shown whom it hits.

import { count } from "../base/amounts.js";
import { all } from "../base/api.js";
import { badge } from "../base/controls.js";
import { h } from "../base/dom.js";
import { spellIds } from "../base/ranges.js";
import { where } from "../base/tables.js";
import { ZONE, now, periodOf, seconds, toDate } from "../base/time.js";
import {
  QUOTED,
  choiceField,
  expand,
  numberField,
  readAll,
  switchField,
  textField,
  timeField,
} from "./fields.js";
import { reviewImpact, windowsOf } from "./impact.js";

const NAMES = {
  resource: "Resource",
  instances: "Instances",
  where: "Labels, a line each",
  start: "Start",
  end: "End",
  cron: "Cron rule",
  timezone: "Its time zone",
  count: "Times",
  until: "Or until",
  rolling: "Instances at a time",
  reason: "Reason",
};
const SCOPES = [
  ["all", "All its instances"],
  ["instances", "Some, by id or range"],
  ["where", "Some, by label"],
];
const REPEATS = [
  ["", "Never"],
  ["day", "Every day"],
  ["week", "Every week"],
  ["month", "Every month"],
  ["cron", "By a cron rule"],
];

/** Conditions as on the command line: "rack=r1,r2" and "gpu_memory>=40Gi". An odd value is in quotes. */
const writeWhere = (conditions = {}) =>
  Object.entries(conditions).flatMap(([label, wanted]) => {
    const { simple = [], other = [] } = Object.groupBy([wanted].flat().map(String), (text) =>
      /^[\w./-]+$/.test(text) ? "simple" : "other",
    );
    const line = (text) =>
      /^(!=|[<>]=?)[\w./-]+$/.test(text) ? label + text : `${label}=${JSON.stringify(text)}`;
    return [...(simple.length ? [`${label}=${simple}`] : []), ...other.map(line)];
  });

async function readWhere(text) {
  const conditions = new Map();
  for (const line of text.split("\n").filter((each) => each.trim())) {
    const [, label, sign, value] = line.match(/^\s*([\w./-]+)\s*(!=|[<>]=?|=)\s*(.*\S)\s*$/) ?? [];
    const quoted = new RegExp(`^${QUOTED}$`).test(value);
    if (!label || (!quoted && /[=<>]/.test(value)))
      throw new Error(`Labels: write “${line.trim()}” as one condition on a line, such as rack=r1,r2`);
    const values = quoted
      ? [JSON.parse(value)]
      : value.includes("[")
        ? (await expand([value]))[0]
        : value.split(/\s*,\s*/);
    conditions.set(label, [
      ...(conditions.get(label) ?? []),
      ...values.map((each) => (sign === "=" ? "" : sign) + each),
    ]);
  }
  // Without a condition, the service would close every instance.
  if (!conditions.size) throw new Error("Labels: give a condition, such as rack=r1");
  return Object.fromEntries(
    [...conditions].map(([label, values]) => [label, values.length > 1 ? values : values[0]]),
  );
}

function cronFor(repeat, start) {
  const date = toDate(seconds(start));
  const [day, weekday] = [repeat === "month" ? date.getDate() : "*", repeat === "week" ? date.getDay() : "*"];
  return `${date.getMinutes()} ${date.getHours()} ${day} * ${weekday}`;
}

function form(planned, resources) {
  const names = resources.map((each) => [each.resource, each.id]);
  const required = { required: true };
  const scope = choiceField(
    "Closes",
    SCOPES,
    planned.instances ? "instances" : planned.where ? "where" : "all",
  );
  const repeat = choiceField("Repeat", REPEATS, planned.cron ? "cron" : "");
  const fields = {
    reason: textField(NAMES.reason, planned.reason),
    resource: choiceField(NAMES.resource, names, planned.resource, required),
    instances: textField(
      NAMES.instances,
      spellIds(planned.instances ?? [], Infinity),
      { ...required, placeholder: "g[01-16],h1" },
      async (text) => (await expand([text]))[0],
    ),
    where: textField(
      NAMES.where,
      writeWhere(planned.where).join("\n"),
      { ...required, lines: 2, placeholder: "rack=r[1-4]\ngpu_memory>=40Gi", hint: "All must hold." },
      readWhere,
    ),
    start: timeField(NAMES.start, planned.start, { hint: `In ${ZONE}. Empty means now.` }),
    end: timeField(NAMES.end, planned.end, { hint: "Of the first window. Empty means until it is removed." }),
    cron: textField(NAMES.cron, planned.cron, { ...required, placeholder: "0 6 * * mon" }),
    timezone: textField(NAMES.timezone, planned.cron ? (planned.timezone ?? "UTC") : ZONE, required),
    count: numberField(NAMES.count, planned.count, { min: 1, max: 1000 }),
    until: timeField(NAMES.until, planned.until),
    rolling: numberField(NAMES.rolling, planned.rolling, { min: 1, placeholder: "All together" }),
    soonest: switchField(
      "Wait until nothing is in the way",
      planned.soonest,
      "It keeps its length, and begins at the first free time from its start on.",
    ),
  };

  function offerFields() {
    const [closes, repeats] = [scope.read(), repeat.read()];
    const applies = {
      instances: closes === "instances",
      where: closes === "where",
      cron: repeats === "cron",
      timezone: repeats === "cron",
      count: repeats,
      until: repeats,
      soonest: !repeats,
    };
    for (const [name, shown] of Object.entries(applies))
      fields[name].hidden = fields[name].control.disabled = !shown;
  }

  async function read() {
    const typed = await readAll(
      Object.fromEntries(Object.entries(fields).filter(([, each]) => !each.hidden)),
    );
    if (!repeat.read()) return typed;
    if (!typed.end || !(typed.start || typed.cron))
      throw new Error("To repeat it, give the start and end of the first window");
    if (!typed.count && !typed.until) throw new Error("To repeat it, say how many times, or until when");
    return typed.cron ? typed : { ...typed, cron: cronFor(repeat.read(), typed.start), timezone: ZONE };
  }

  offerFields();
  const content = h(
    ".stack",
    { onchange: offerFields },
    fields.reason,
    h(".pair", fields.resource, scope),
    fields.instances,
    fields.where,
    h(".pair.wide", fields.start, fields.end),
    h(".pair", repeat, fields.rolling),
    h(".pair", fields.cron, fields.timezone),
    h(".pair.wide", fields.count, fields.until),
    fields.soonest,
  );
  return { content, read };
}

function row(each) {
  const [next, ...later] = windowsOf(each);
  const chosen = each.instances
    ? spellIds(each.instances)
    : each.where
      ? writeWhere(each.where).join(", ")
      : each.instance;
  return [
    [h("b", each.reason || each.id), each.reason && h("p.muted", each.id)],
    [
      h("p", where({ resource: each.resource, instance: chosen ?? "all instances" })),
      each.where && h("p.muted", each.windows ? `Next: ${next.instances}` : "No instance matches"),
      each.rolling && h("p.muted", `${each.rolling} at a time`),
    ],
    [
      h("p", periodOf(next), " ", seconds(next.start) <= now() && badge("Under way", "warn")),
      later.length > 0 && h("p.muted", `and ${count(later.length, "more window")}`),
      each.cron && h("p.muted", "Repeats by ", h("code", each.cron), ` in ${each.timezone ?? "UTC"}`),
    ],
  ];
}

export const maintenance = (me) => ({
  title: "Maintenance",
  noun: "maintenance",
  path: "v1/maintenance",
  add: "Plan maintenance",
  verb: "Preview",
  empty: ["No maintenance is planned", "Plan some to close instances for a time."],
  names: NAMES,
  columns: ["Maintenance", "Closes", "When"],
  row,
  context: () => all("v1/resources", { peer: me.peer_id }),
  // The form has one field for `instance` and `instances`.
  editable: ({ instance, ...item }) => (instance ? { ...item, instances: [instance] } : item),
  written: ({ instances, ...draft }) =>
    instances?.length === 1 ? { ...draft, instance: instances[0] } : { ...draft, instances },
  form,
  review: reviewImpact,
  whenInTheWay: "Preview it again to see what can be moved, or choose another time.",
  removal: (each) =>
    `${windowsOf(each).length > 1 ? `All ${windowsOf(each).length} windows are called off, and its` : "Its"} instances can be booked again at once. ` +
    "Bookings that it moved or evicted do not come back.",
});
