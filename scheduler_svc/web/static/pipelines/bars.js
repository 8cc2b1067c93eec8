// A plan as the rows of a Gantt chart, and each row in words. The waits and the critical path are the service's.

import { amount, amounts, count, price } from "../base/amounts.js";
import { spellIds } from "../base/ranges.js";
import { length, period, seconds, timed } from "../base/time.js";

const MOST_UNFOLDED = 24;
const NOUNS = { step: "step", transfer: "transfer", storage: "storage item" };

const isStorage = ({ demand }) => Object.keys(demand).join() === "storage";

export const extent = (spans) => ({
  ready: spans.reduce((least, each) => Math.min(least, each.ready ?? each.start), Infinity),
  start: spans.reduce((least, each) => Math.min(least, each.start), Infinity),
  end: spans.reduce((most, each) => Math.max(most, each.end), 0),
});

/** A bar for each step, transfer and storage item, by start. It waits from `ready` to `start`. */
export function barsOf({ bookings = [], transfers = [], waits = [], critical_path: path }) {
  const critical = new Set(path?.steps);
  const readyAt = new Map(waits.map((each) => [each.step, seconds(each.start)]));
  const items = Map.groupBy(bookings, (each) => `${isStorage(each) ? "storage" : "step"} ${each.step}`);
  const booked = [...items].map(([key, own]) => {
    const [{ step: name, resource, demand }] = own;
    const isStep = !isStorage(own[0]);
    const { start, end } = extent(own.map(timed));
    return {
      key,
      name,
      kind: isStep ? "step" : "storage",
      critical: isStep && critical.has(name),
      ready: (isStep && readyAt.get(name)) || start,
      start,
      end,
      place: `${resource} ${spellIds(own.map((each) => each.instance).filter(Boolean))}`.trim(),
      size: own.length > 1 ? count(own.length, "node") : amounts(demand),
      price: own.length > 1 ? "" : price(own[0].price),
    };
  });
  const sent = transfers.map(timed).map(({ step, from, to, bytes, start, end }) => ({
    key: `transfer ${to} ${step}`,
    name: `${step} → ${to}`,
    kind: "transfer",
    ready: start,
    start,
    end,
    place: `from ${from} to ${to}`,
    size: amount("storage", bytes),
  }));
  const last = (bar) => bar.kind === "storage";
  return [...booked, ...sent].sort((a, b) => last(a) - last(b) || a.start - b.start || a.end - b.end);
}

/** In a long plan, bars whose names differ only in numbers become one, which has them as its `members`. */
export function foldedBars(bars) {
  if (bars.length <= MOST_UNFOLDED) return bars;
  const pattern = (bar) => bar.name.replace(/\d+/g, "*");
  const groups = Map.groupBy(bars, (bar) => `alike ${bar.kind} ${pattern(bar)}`);
  if (groups.size === 1) return bars;
  return [...groups].map(([key, members]) =>
    members.length === 1
      ? members[0]
      : { key, name: pattern(members[0]), kind: members[0].kind, members, ...extent(members) },
  );
}

export const waits = (bar) => bar.ready < bar.start;

/** What a row shows, after its name. */
export function describe(row) {
  const { members, kind, start, end } = row;
  const some = (test, words) => members.some(test) && `${members.filter(test).length} ${words}`;
  const facts = members
    ? [
        count(members.length, NOUNS[kind]),
        period(start, end),
        some(waits, "waiting"),
        some((each) => each.critical, "on the critical path"),
      ]
    : [
        kind === "transfer" ? `${row.size} ${row.place}` : `${row.size} on ${row.place}`,
        period(start, end),
        length(end - start),
        waits(row) && `waits ${length(start - row.ready)} first`,
        row.critical && "on the critical path",
        row.price,
      ];
  return facts.filter(Boolean).join(" · ");
}

/** Where the time of the whole plan goes. */
export function summaryOf({ critical_path: path }, bars) {
  if (!path) return "";
  const steps = bars.filter((bar) => bar.kind === "step");
  const shares = { running: path.running_s, waiting: path.waiting_s, "in transfer": path.transfer_s };
  const told = Object.entries(shares).flatMap(([what, total]) => (total ? `${length(total)} ${what}` : []));
  return `The critical path, which decides the end, has ${path.steps.length} of ${count(steps.length, "step")}: ${told.join(", ")}.`;
}
