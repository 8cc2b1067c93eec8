// The numbers under the pointer.

import { amount, amounts, count, share } from "../base/amounts.js";
import { h } from "../base/dom.js";
import { moment, now, period } from "../base/time.js";
import { MARKS, at } from "./summary.js";

const MOST_NAMES = 5;

const line = (swatch, name, value) => h("p.reading", h(`i.swatch.${swatch}`), name, h("b", value));

const capital = (text) => text[0].toUpperCase() + text.slice(1);

const past = () => h("p", "Past. Finished bookings are not shown.");

export function describeFold(title, { cells, marks, dimension, total, whose }, time) {
  const [cell] = at(cells, time);
  if (!cell || cell.end < now()) return [h("strong", title), h("p.muted", moment(time)), past()];
  return [
    h("strong", title),
    h("p.muted", `Peak of ${period(cell.start, cell.end)}`),
    line(whose ? "others" : "heat", "Taken", share(dimension, cell.taken, total)),
    cell.own > 0 && line("own", whose ? `Of ${whose}` : "Yours", amount(dimension, cell.own)),
    at(marks, time).map(({ kind, instances }) => line(kind, capital(MARKS[kind]), count(instances, "node"))),
  ];
}

export function describeLane({ key, lane, named }, time) {
  const [run] = at(lane.runs, time);
  const [closed] = at(lane.closed, time);
  const head = [h("strong", key), h("p.muted", moment(time))];
  const marks = at(lane.marks, time).map(({ kind }) => line(kind, capital(MARKS[kind])));
  if (closed) return [head, h("p", `Maintenance, ${period(closed.start, closed.end)}`), marks];
  if (!run || time < now()) return [head, past()];
  const parts = [
    ["own", lane.whose ? `Of ${lane.whose}` : "Yours", run.ownFirm],
    ["own-hold", lane.whose ? `Holds of ${lane.whose}` : "Your holds", run.own - run.ownFirm],
    ["others", "Others", run.others - run.own],
    ["others-hold", "Others’ holds", run.taken - run.others],
  ];
  return [
    head,
    parts
      .filter(([, , value]) => value > 0)
      .map(([swatch, name, value]) => line(swatch, name, amount(lane.dimension, value))),
    line("free", "Free", share(lane.dimension, lane.total - run.taken, lane.total)),
    marks,
    at(named, time)
      .slice(0, MOST_NAMES)
      .map((each) => h("p.named", h("b", each.name || "Unnamed"), h("small", amounts(each.demand)))),
  ];
}

/** Beside the pointer, and inside the window. */
export function position(tip, { clientX, clientY }) {
  const [width, height, gap] = [tip.offsetWidth, tip.offsetHeight, 14];
  tip.style.left = `${clientX + width + 2 * gap > innerWidth ? Math.max(0, clientX - width - gap) : clientX + gap}px`;
  tip.style.top = `${clientY + height + 2 * gap > innerHeight ? clientY - height - gap : clientY + gap}px`;
}
