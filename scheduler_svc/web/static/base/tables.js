// Bookings and shortages as tables, wherever the service lists them.

import { amount, amounts, count } from "./amounts.js";
import { table } from "./controls.js";
import { h } from "./dom.js";
import { folded } from "./ranges.js";
import { moment, periodOf, seconds } from "./time.js";

const MOST_ROWS = 50;
const CAUSES = { booking: "Bookings", hold: "A hold, which may lapse", maintenance: "Maintenance" };

export const where = ({ resource, instance, nodes }) => [
  h("b", resource),
  instance && h("span.muted", ` ${instance}${nodes > 1 ? ` (${count(nodes, "node")})` : ""}`),
];

const withoutInstance = ({ instance, id, access, environments, ...rest }) => rest;

// A booking's id ends in its number within its scheduling.
const victimLikeness = (each) => [withoutInstance(each), each.id?.replace(/\d+$/, "")];

const capped = (columns, items, cells) => [
  table(columns, items.slice(0, MOST_ROWS).map(cells)),
  items.length > MOST_ROWS && h("p.muted.rest", `and ${items.length - MOST_ROWS} more`),
];

export const shortageTable = (conflicts) =>
  capped(["Resource", "When", "Needed", "Free", "Taken by"], folded(conflicts, withoutInstance), (each) => [
    where(each),
    periodOf(each),
    amount(each.dimension, each.needed),
    amount(each.dimension, each.free),
    CAUSES[each.cause],
  ]);

export const victimTable = (victims) =>
  capped(
    ["Resource", "When", "Needed from", "Amount", "Priority", "Booking"],
    folded(victims, victimLikeness),
    (each) => [
      where(each),
      periodOf(each),
      each.needed_at ? moment(seconds(each.needed_at)) : "",
      amounts(each.demand),
      each.priority ?? 0,
      [h("p", each.owner ?? each.project ?? each.coordinator), h("small", h("code", each.id))],
    ],
  );

export const stepTable = (bookings) =>
  capped(
    ["Step", "Resource", "When", "Amount"],
    folded(bookings, withoutInstance).sort((a, b) => a.start.localeCompare(b.start)),
    (each) => [each.step ?? "All steps", where(each), periodOf(each), amounts(each.demand)],
  );
