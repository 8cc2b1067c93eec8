// Fetching and reading the service's summary of each lane.

import { some } from "../base/api.js";
import { iso, timed } from "../base/time.js";

const BUCKET_PX = 2;
const MARGIN = 0.5; // of the view, on each side, so that a pan has something to show at once
const MOST_BUCKETS = 4096;

export const laneKey = ({ resource, instance }) => `${resource}/${instance}`;

/** Buckets lie on a fixed grid, so that their peaks do not flicker during a pan. */
export async function fetchLanes(viewport, width, filter, most) {
  const buckets = Math.min(MOST_BUCKETS, Math.ceil((Math.max(width, 200) * (1 + 2 * MARGIN)) / BUCKET_PX));
  const size = Math.ceil((viewport.span * (1 + 2 * MARGIN)) / buckets);
  const from = Math.floor(viewport.timeAt(-MARGIN) / size) * size;
  const to = from + size * buckets;
  const { items, more } = await some(
    "v1/timeline",
    { ...filter, from: iso(from), to: iso(to), buckets },
    most,
  );
  return { lanes: items.map((lane) => toLane(lane, from, to)), more };
}

function toLane({ levels, maintenance, named = [], ...lane }, from, to) {
  const runs = levels.map(([bucket, taken, firm, own, ownFirm], index) => ({
    start: from + bucket * lane.bucket_s,
    end: levels[index + 1] ? from + levels[index + 1][0] * lane.bucket_s : to,
    taken,
    ownFirm: Math.min(taken, ownFirm),
    own: Math.min(taken, own),
    // Stacked on top of one's own: the others' confirmed bookings. The rest up to `taken` is their holds.
    others: Math.min(taken, own + Math.max(0, firm - ownFirm)),
  }));
  const total = lane.capacity[lane.dimension];
  return { ...lane, total, runs, closed: maintenance.map(timed), named: named.map(timed) };
}

export const within = (spans, from, to) => spans.filter(({ start, end }) => start < to && from < end);

export const at = (spans, time) => spans.filter(({ start, end }) => start <= time && time < end);
