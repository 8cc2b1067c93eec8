// The numbers under the pointer.

import { amount, amounts, share } from "../base/amounts.js";
import { h } from "../base/dom.js";
import { moment, now, period } from "../base/time.js";
import { at } from "./summary.js";

const MOST_NAMES = 5;

export function describe({ key, lane, named }, time) {
  const [run] = at(lane.runs, time);
  const [closed] = at(lane.closed, time);
  const head = [h("strong", key), h("p.muted", moment(time))];
  if (closed) return [head, h("p", `Maintenance, ${period(closed.start, closed.end)}`)];
  if (!run || time < now()) return [head, h("p", "Past. Finished bookings are not shown.")];
  const parts = [
    ["own", "Yours", run.ownFirm],
    ["own-hold", "Your holds", run.own - run.ownFirm],
    ["others", "Others", run.others - run.own],
    ["others-hold", "Others’ holds", run.taken - run.others],
  ];
  const line = (swatch, name, value) => h("p.reading", h(`i.swatch.${swatch}`), name, h("b", value));
  return [
    head,
    parts
      .filter(([, , value]) => value > 0)
      .map(([swatch, name, value]) => line(swatch, name, amount(lane.dimension, value))),
    line("free", "Free", share(lane.dimension, lane.total - run.taken, lane.total)),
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
