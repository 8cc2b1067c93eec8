// This peer's maintenance windows.

import { save } from "../base/api.js";
import { checkbox, field, input, options, select, table, toast } from "../base/controls.js";
import { dialog } from "../base/dialog.js";
import { fill, h, state } from "../base/dom.js";
import { where } from "../base/tables.js";
import { ZONE, iso, periodOf, readTime, seconds, toInput } from "../base/time.js";
import { idInput, inTheWay, requireNew, rowActions } from "./editing.js";

/** The instances of its next window, if a list or labels chose them. */
const chosen = (each) => (each.instances || each.where ? (each.windows?.[0].instances ?? "none") : "");

export function maintenanceTable(site, done) {
  if (!site.maintenance.length)
    return state("No maintenance is planned", "Plan some to close an instance for a time.");
  const row = (each) => [
    [h("p", where({ ...each, instance: each.instance ?? chosen(each) })), h("p.muted", each.reason || each.id)],
    [periodOf(each.windows?.[0] ?? each), each.windows?.length > 1 && h("p.muted", `${each.windows.length} windows`)],
    rowActions(
      `the maintenance ${each.id}`,
      `v1/maintenance/${each.id}`,
      "Its instances can be booked again at once.",
      () => editMaintenance(site, done, each),
      done,
    ),
  ];
  return table(["Closes", "When", ""], site.maintenance.map(row));
}

/** An untouched input gives back the time that it got, with its seconds. */
function timeInput(text) {
  const value = text ? toInput(seconds(text)) : "";
  const element = input({ type: "datetime-local", value });
  const read = () => (element.value === value ? text : element.value ? iso(readTime(element.value)) : null);
  return Object.assign(element, { read });
}

export function editMaintenance({ resources, maintenance }, done, planned = {}) {
  const id = idInput(planned.id);
  const resource = select(
    resources.map((each) => [each.id, each.id]),
    { value: planned.resource?.split("/").pop(), required: true, onchange: offerInstances },
  );
  const instance = select([]);
  const [start, end] = [planned.start, planned.end].map(timeInput);
  const reason = input({ value: planned.reason });
  const force = checkbox("Force", {}, "Moves the bookings in the way if it can, and preempts the rest.");

  function offerInstances() {
    const instances = resources.find((each) => each.id === resource.value)?.instances ?? [];
    fill(instance, options([["", chosen(planned) ? "As planned" : "All"], ...instances.map((each) => [each.id, each.id])]));
  }

  async function submit() {
    if (!planned.id) requireNew(id.value, maintenance);
    const { instances, where, cron, timezone, count, until, rolling } = planned;
    const { moved = [], preempted = [] } = await save(`v1/maintenance/${id.value}`, planned, {
      ...(instance.value ? {} : { instances, where }),
      ...{ cron, timezone, count, until, rolling },
      resource: resource.value,
      instance: instance.value || null,
      start: start.read(),
      end: end.read(),
      reason: reason.value,
      force: force.control.checked,
    });
    toast(`Planned${force.control.checked ? `: ${moved.length} moved, ${preempted.length} preempted` : ""}`);
    done();
  }

  offerInstances();
  instance.value = planned.instance ?? "";
  dialog(
    {
      title: planned.id ? `Edit the maintenance ${planned.id}` : "Plan maintenance",
      verb: "Save",
      submit,
      explain: inTheWay,
    },
    h(".pair", field("Id", id), field("Reason", reason)),
    h(".pair", field("Resource", resource), field("Instance", instance)),
    h(
      ".pair.wide",
      field("Start", start, `In ${ZONE}. Empty means now.`),
      field("End", end, "Empty means until it is removed."),
    ),
    force,
  );
}
