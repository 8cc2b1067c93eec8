// Whom a maintenance would hit, as the service's dry run tells it.

import { amounts, count } from "../base/amounts.js";
import { get } from "../base/api.js";
import { notice, table } from "../base/controls.js";
import { h } from "../base/dom.js";
import { folded } from "../base/ranges.js";
import { victimTable, where } from "../base/tables.js";
import { periodOf } from "../base/time.js";

const MOST_WINDOWS = 5;
const MOST_ROWS = 50;

/** The service lists no windows for one that closes one instance, or all, once. */
export const windowsOf = (each) => each.windows ?? [{ ...each, instances: each.instance ?? "all instances" }];

/** The service has a booking for each node. To its user, a run on 320 nodes is one. */
const runsOf = (bookings) => new Set(bookings.map((each) => `${each.scheduling_id} ${each.occurrence}`)).size;

/** Each with an `owner`, such as "Training (ada, climate)". Where the name cannot be read, the project will do. */
async function withOwners(bookings) {
  const ids = [...new Set(bookings.map((each) => each.scheduling_id))].slice(0, MOST_ROWS);
  const replies = await Promise.allSettled(ids.map((id) => get(`v1/schedulings/${id}`)));
  const schedulings = new Map(ids.map((id, at) => [id, replies[at].value]));
  return bookings.map((each) => {
    const { name, user } = schedulings.get(each.scheduling_id) ?? {};
    const who = [user, each.project ?? `peer ${each.coordinator}`].filter(Boolean).join(", ");
    return { ...each, owner: name ? `${name} (${who})` : who };
  });
}

function movedTable(moved) {
  const rows = folded(moved, ({ instance, id, ...rest }) => rest);
  const cells = (each) => [where(each), periodOf(each), amounts(each.demand), each.owner];
  return [
    table(["Moves to", "When", "Amount", "Booking"], rows.slice(0, MOST_ROWS).map(cells)),
    rows.length > MOST_ROWS && h("p.muted", `and ${rows.length - MOST_ROWS} more`),
  ];
}

function windowTable(planned) {
  const windows = windowsOf(planned);
  const cells = (each) => [where({ resource: planned.resource, instance: each.instances }), periodOf(each)];
  return [
    table(["Closes", "When"], windows.slice(0, MOST_WINDOWS).map(cells)),
    windows.length > MOST_WINDOWS &&
      h("p.muted", `and ${count(windows.length - MOST_WINDOWS, "more window")}`),
  ];
}

export async function reviewImpact({ tryOut }) {
  const planned = await tryOut();
  const { in_the_way: hit = 0 } = planned;
  const [moved, evicted] = await Promise.all([planned.moved ?? [], planned.preempted ?? []].map(withOwners));
  const cutOff = hit > moved.length + evicted.length;
  const howMany = (bookings) => `${cutOff ? "at least " : ""}${count(runsOf(bookings), "booking")}`;
  const content = [
    !hit && notice("good", "No booking is in the way."),
    evicted.length > 0 && [
      notice(
        "bad",
        h("b", `This evicts ${howMany(evicted)}. `),
        "Each one's whole workflow may end with it, on every site. In a series, only that run does. To evict nobody, go back and choose another time.",
      ),
      victimTable(evicted),
    ],
    moved.length > 0 && [
      notice("warn", h("b", `This moves ${howMany(moved)} to other instances. `), "The times stay."),
      movedTable(moved),
    ],
    cutOff && notice("bad", "More is in the way than can be listed. It is moved or evicted too."),
    windowTable(planned),
  ];
  return {
    key: JSON.stringify([hit, ...[moved, evicted].map((bookings) => bookings.map((each) => each.id))]),
    title: "What this maintenance would do",
    verb: evicted.length ? `Evict ${howMany(evicted)} and save` : hit ? "Move and save" : "Save",
    danger: hit > 0,
    consent: { force: hit > 0 },
    content,
  };
}
