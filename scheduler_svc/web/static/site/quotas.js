// Quotas and budgets.

import { share } from "../base/amounts.js";
import { save } from "../base/api.js";
import { budgetMeters } from "../base/budgets.js";
import { field, input, meter, notice, select, table, toast } from "../base/controls.js";
import { dialog } from "../base/dialog.js";
import { h, state } from "../base/dom.js";
import { length } from "../base/time.js";
import { idInput, optionalLength, requireNew, rowActions } from "./editing.js";
import { readPairs, writeAmounts } from "./pairs.js";

export function quotaTable(site, done) {
  if (!site.quotas.length)
    return state("No quotas", "Add one to limit what a project or another peer may book here.");
  const row = (quota) => [
    [
      h("b", quota.subject === "peers" ? "All other peers" : quota.subject),
      h("p.muted", `${quota.id}, on ${quota.resource ?? "all resources"}`),
    ],
    [
      Object.entries(quota.max_concurrent ?? {}).map(([name, most]) =>
        meter(quota.in_use?.[name] ?? 0, most, `${share(name, quota.in_use?.[name] ?? 0, most)} in use`),
      ),
      budgetMeters(quota),
      quota.max_advance_s != null && h("p", `Ending within ${length(quota.max_advance_s)}`),
      quota.max_duration_s != null && h("p", `At most ${length(quota.max_duration_s)} long`),
      quota.max_priority != null && h("p", `Priority up to ${quota.max_priority}`),
      (quota.warnings ?? []).map((warning) => notice("bad", warning)),
    ],
    rowActions(
      `the quota ${quota.id}`,
      `v1/quotas/${quota.id}`,
      "Its limits end at once.",
      () => editQuota(site, done, quota),
      done,
    ),
  ];
  return table(["Applies to", "Limits", ""], site.quotas.map(row));
}

export function editQuota({ resources, quotas }, done, quota = {}) {
  const id = idInput(quota.id);
  const subject = input({ value: quota.subject, required: true });
  const limited = resources.find((each) => each.resource === quota.resource)?.id ?? quota.resource;
  const names = new Set([...resources.map((each) => each.id), "*/*", ...(limited ? [limited] : [])]);
  const resource = select([["", "All"], ...[...names].map((name) => [name, name])], { value: limited });
  const concurrent = input({ value: writeAmounts(quota.max_concurrent), placeholder: "gpu=8, memory=512Gi" });
  const duration = input({
    value: quota.max_duration_s ? length(quota.max_duration_s, 4) : "",
    placeholder: "7d",
  });
  const priority = input({ type: "number", min: 0, max: 100, value: quota.max_priority });
  const hours = input({ value: writeAmounts(quota.max_hours), placeholder: "gpu=20000" });
  const sums = Object.entries(quota.max_spend ?? {}).map((pair) => pair.join("="));
  const money = input({ value: sums.join(", "), placeholder: "EUR=5000" });
  const period = select(
    [
      ["total", "In total"],
      ["month", "Each month"],
      ["year", "Each year"],
    ],
    { value: quota.period },
  );
  const advance = input({
    value: quota.max_advance_s ? length(quota.max_advance_s, 4) : "",
    placeholder: "90d",
  });

  async function submit() {
    if (!quota.id) requireNew(id.value, quotas);
    const saved = await save(`v1/quotas/${id.value}`, quota, {
      subject: subject.value.trim(),
      resource: resource.value || null,
      max_concurrent: readPairs(concurrent.value, "Most at once"),
      max_duration_s: optionalLength(duration.value, "Longest booking"),
      max_priority: priority.value ? Number(priority.value) : null,
      max_advance_s: optionalLength(advance.value, "Must end within"),
      max_hours: readPairs(hours.value, "Budget in hours"),
      max_spend: readPairs(money.value, "Budget in money"),
      period: hours.value.trim() || money.value.trim() ? period.value : null,
    });
    toast([`Saved the quota ${id.value}`, ...(saved.warnings ?? [])].join(". "));
    done();
  }

  dialog(
    { title: quota.id ? `Edit the quota ${quota.id}` : "Add a quota", verb: "Save", submit },
    h(".pair", field("Id", id), field("Resource", resource)),
    field("Applies to", subject, "project:NAME, user:NAME, peer:NAME, or peers. A NAME of * is a default."),
    field("Most at once", concurrent),
    h(".pair", field("Longest booking", duration), field("Highest priority", priority)),
    h(".pair", field("Budget in hours", hours), field("Budget in money", money)),
    h(".pair", field("Budgets count", period), field("Must end within", advance)),
  );
}
