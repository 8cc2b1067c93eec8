// Quotas and budgets.

import { amount, price, share } from "../base/amounts.js";
import { budgetMeters } from "../base/budgets.js";
import { meter, notice } from "../base/controls.js";
import { h } from "../base/dom.js";
import { length, moment, seconds } from "../base/time.js";
import { plain } from "../base/wording.js";
import {
  amountsField,
  choiceField,
  lengthField,
  numberField,
  pairsField,
  readAll,
  textField,
} from "./fields.js";

const PERIODS = [
  ["total", "In total"],
  ["month", "Each month, in UTC"],
  ["year", "Each year, in UTC"],
];
const NAMES = {
  subject: "Applies to",
  resource: "Resource",
  max_concurrent: "Most at once",
  max_duration_s: "Longest booking",
  max_priority: "Highest priority",
  max_advance_s: "Must end within",
  max_hours: "Budget in hours",
  max_spend: "Budget in money",
  period: "Budgets count",
};

/** The use of each subject is counted apart, so a default has no use of its own to show. */
const isDefault = ({ subject }) => subject.endsWith(":*");

function subjectOf(quota) {
  if (quota.subject === "peers") return "All other peers";
  return isDefault(quota) ? `Each ${quota.subject.slice(0, -2)} without its own` : quota.subject;
}

const limits = (quota) => [
  Object.entries(quota.max_concurrent ?? {}).map(([name, most]) =>
    isDefault(quota)
      ? h("p", `${amount(name, most)} at once`)
      : meter(quota.in_use?.[name] ?? 0, most, `${share(name, quota.in_use?.[name] ?? 0, most)} in use`),
  ),
  quota.max_advance_s != null && h("p", `Ending within ${length(quota.max_advance_s)}`),
  quota.max_duration_s != null && h("p", `At most ${length(quota.max_duration_s)} long`),
  quota.max_priority != null && h("p", `Priority up to ${quota.max_priority}`),
];

function budgets(quota) {
  const hours = Object.entries(quota.used_hours ?? {}).map(([name, used]) => `${amount(name, used)}-hours`);
  const used = [...hours, price(quota.spent)].filter(Boolean);
  return [
    budgetMeters(quota),
    used.length > 0 && !isDefault(quota) && h("p.muted", `Used or booked: ${used.join(", ")}`),
    quota.period_ends && h("p.muted", `Starts again ${moment(seconds(quota.period_ends))}`),
  ];
}

const orNone = (parts) => (parts.flat().some(Boolean) ? parts : h("p.muted", "None"));

function form(quota) {
  const fields = {
    subject: textField(NAMES.subject, quota.subject, {
      required: true,
      hint: "project:NAME, user:NAME, peer:NAME, or peers. A NAME of * is a default.",
    }),
    resource: textField(NAMES.resource, quota.resource, {
      placeholder: "All of this site",
      hint: "One of this site, or PEER/RESOURCE, PEER/* or */* for what is booked elsewhere.",
    }),
    max_concurrent: amountsField(NAMES.max_concurrent, quota.max_concurrent, {
      placeholder: "gpu=8, memory=512Gi",
    }),
    max_duration_s: lengthField(NAMES.max_duration_s, quota.max_duration_s, { placeholder: "7d" }),
    max_advance_s: lengthField(NAMES.max_advance_s, quota.max_advance_s, { placeholder: "90d" }),
    max_priority: numberField(NAMES.max_priority, quota.max_priority, { min: 0, max: 100 }),
    max_hours: amountsField(NAMES.max_hours, quota.max_hours, { placeholder: "gpu=20000" }),
    max_spend: pairsField(NAMES.max_spend, quota.max_spend, { placeholder: "EUR=5000" }),
    period: choiceField(NAMES.period, PERIODS, quota.period),
  };
  const content = [
    fields.subject,
    fields.resource,
    h(".pair", fields.max_concurrent, fields.max_priority),
    h(".pair", fields.max_duration_s, fields.max_advance_s),
    h(".pair", fields.max_hours, fields.max_spend),
    fields.period,
  ];
  return { content, read: () => readAll(fields) };
}

export const quotas = () => ({
  title: "Quotas",
  noun: "quota",
  path: "v1/quotas",
  add: "Add a quota",
  empty: ["No quotas", "Add one to limit what a project, a user or another peer may book or spend."],
  names: NAMES,
  columns: ["Applies to", "Limits", "Budgets"],
  row: (quota) => [
    [
      h("b", subjectOf(quota)),
      h("p.muted", `${quota.id}, on ${quota.resource ?? "all resources"}`),
      (quota.warnings ?? []).map((warning) => notice("warn", plain(warning))),
    ],
    orNone(limits(quota)),
    orNone(budgets(quota)),
  ],
  form,
  // The service takes a period only with a budget.
  written: (draft) =>
    Object.keys({ ...draft.max_hours, ...draft.max_spend }).length ? draft : { ...draft, period: null },
  removal: () => "These limits end at once. What is booked stays.",
});
