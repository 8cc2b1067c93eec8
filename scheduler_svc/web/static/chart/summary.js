// Fetching and reading the service's summary of each lane and each fold.

import { some } from "../base/api.js";
import { HOUR, MINUTE, iso, snap, timed } from "../base/time.js";

const BUCKET_PX = 2;
const MARGIN = 0.5; // of the view, on each side, so that a pan has something to show at once
const MOST_BUCKETS = 4096;
const CELL_PX = 10; // at least
const CELL_BUCKETS = 6;
const CELLS_S = [
  ...[1, 2, 5, 10, 15, 30].map((minutes) => minutes * MINUTE),
  ...[1, 2, 3, 6, 12, 24, 48].map((hours) => hours * HOUR),
];

/** What is marked on top of the use: the service's name for each, and ours. */
export const MARKS = {
  closed: "maintenance",
  outside: "the cluster’s own jobs",
  at_risk: "bookings at risk",
};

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
  return { items: items.map((lane) => toLane(lane, from, to)), more };
}

/** A fold's cells are round lengths of time, and begin at round times on the viewer's clock. */
export async function fetchHeatmap(viewport, width, filter, most) {
  const across = Math.min(Math.max(width, 200) / CELL_PX, MOST_BUCKETS / CELL_BUCKETS / (2 + 2 * MARGIN));
  const size = CELLS_S.find((length) => length * across >= viewport.span);
  const cells = Math.ceil((viewport.span * (1 + 2 * MARGIN)) / size);
  const from = snap(viewport.timeAt(-MARGIN), size);
  const to = from + size * cells;
  const grid = { from: iso(from), to: iso(to), buckets: cells * CELL_BUCKETS, cell: CELL_BUCKETS };
  const { items, more } = await some("v1/heatmap", { ...filter, ...grid }, most);
  const whose = whoseIn(filter);
  const toItem = (row) =>
    row.lane
      ? { ...toLane(row.lane, from, to), depth: row.depth, marks: marksOf(row, ["outside", "at_risk"], from) }
      : toFold(row, from, cells);
  return { items: items.map((row) => ({ ...toItem(row), whose })), more };
}

/** The project or user whose bookings a filter sets apart, in place of the viewer's. */
export const whoseIn = ({ project, user }) => [user, project].filter(Boolean).join(" in ") || null;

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
  const [key, total] = [laneKey(lane), lane.capacity[lane.dimension]];
  return { ...lane, key, total, runs, closed: maintenance.map(timed), named: named.map(timed), marks: [] };
}

function toFold(row, from, length) {
  const { taken = [], own = [], bucket_s } = row;
  const cells = Array.from({ length }, (_, index) => ({
    start: from + index * bucket_s,
    end: from + (index + 1) * bucket_s,
    taken: taken[index] ?? 0,
    own: Math.min(taken[index] ?? 0, own[index] ?? 0),
  }));
  return { ...row, total: row.capacity[row.dimension], cells, marks: marksOf(row, Object.keys(MARKS), from) };
}

/** Each stretch in which a kind of mark is on the same number of instances. */
function marksOf(row, kinds, from) {
  const marks = [];
  for (const kind of kinds)
    row[kind]?.forEach((instances, index, all) => {
      const [start, end] = [index, index + 1].map((bucket) => from + bucket * row.bucket_s);
      if (instances && instances === all[index - 1]) marks.at(-1).end = end;
      else if (instances) marks.push({ kind, start, end, instances });
    });
  return marks;
}

/** The kinds of mark in view, each with the most instances that it is on at once. */
export const markedIn = (marks, { from, to }) =>
  [...Map.groupBy(within(marks, from, to), (mark) => mark.kind)].map(([kind, each]) => ({
    name: MARKS[kind],
    most: peak(each, (mark) => mark.instances),
  }));

export const peak = (spans, of) => Math.max(0, ...spans.map(of));

export const within = (spans, from, to) => spans.filter(({ start, end }) => start < to && from < end);

export const at = (spans, time) => spans.filter(({ start, end }) => start <= time && time < end);
