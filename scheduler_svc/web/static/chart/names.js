// The names of one's own bookings, which the summary does not have.

import { get } from "../base/api.js";
import { iso, seconds } from "../base/time.js";
import { laneKey } from "./summary.js";

const MOST_SCHEDULINGS = 300;
const MOST_IN_A_LANE = 200;

/** By lane, in the order of their starts. Null if there are too many to name. */
export async function fetchNames(project, from, to) {
  const query = { state: "confirmed", from: iso(from), to: iso(to), limit: MOST_SCHEDULINGS };
  const { items, next } = await get("v1/schedulings", query);
  if (next) return null;
  const bookings = items
    .filter((each) => each.project === project)
    .flatMap(({ name, bookings }) =>
      bookings.map((each) => ({ ...each, name, start: seconds(each.start), end: seconds(each.end) })),
    )
    .sort((a, b) => a.start - b.start);
  return new Map([...Map.groupBy(bookings, laneKey)].filter(([, each]) => each.length <= MOST_IN_A_LANE));
}

/** Each booking as the rectangles that it has when stacked on those that began before it. */
export function stack(bookings, dimension) {
  const stacked = bookings.filter((each) => each.demand[dimension]).map((each) => ({ ...each, blocks: [] }));
  const times = [...new Set(stacked.flatMap(({ start, end }) => [start, end]))].sort((a, b) => a - b);
  times.slice(1).forEach((end, index) => {
    const start = times[index];
    let base = 0;
    for (const { blocks, demand } of stacked.filter((each) => each.start <= start && start < each.end)) {
      if (blocks.at(-1)?.base === base) blocks.at(-1).end = end;
      else blocks.push({ start, end, base, top: base + demand[dimension] });
      base += demand[dimension];
    }
  });
  return stacked;
}
