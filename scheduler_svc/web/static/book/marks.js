// What a check lays over the lanes: its steps, its shortages and its victims.

import { amount, amounts, count } from "../base/amounts.js";
import { fill, h, percent } from "../base/dom.js";
import { seconds, timed } from "../base/time.js";
import { laneKey, within } from "../chart/summary.js";
import { look } from "./hold.js";

const STEP_ROWS = 2;
const MOST_MARKS = 40; // of one kind in one lane
const LABEL_PX = 190;

const layoutOf = ({ start, bookings }) =>
  bookings.map((each) => ({
    ...each,
    start: seconds(each.start) - seconds(start),
    end: seconds(each.end) - seconds(start),
  }));

/**
 * Returns a function that gives the card's steps, with times counted from the start. A busy result has none, so
 * they are taken from the first free start: a plan moves as one piece, so they fit any other.
 */
export function layoutKeeper(onLearnt) {
  let kept = {};
  return (question, { scheduling, result, current }) => {
    if (scheduling) return layoutOf(scheduling);
    if (!result) return [];
    const shape = JSON.stringify([question.workflowId, { ...question.request, start: null }]);
    if (kept.shape !== shape) kept = { shape };
    const own = kept;
    if (current && result.bookings) own.layout = layoutOf(result);
    else if (current && result.status === "busy" && !result.occurrences && !own.layout)
      own.asked ??= look(question, { when_possible: true }).then(
        (found) => found.bookings && onLearnt((own.layout ??= layoutOf(found))),
        () => {},
      );
    return own.layout ?? [];
  };
}

export function drawMarks(chart, width, { start, layout, result }) {
  const { viewport } = chart;
  const steps = layout.map((each) => ({ ...each, start: start + each.start, end: start + each.end }));
  const [stepsOf, shortOf, victimsOf] = [
    steps,
    result?.conflicts?.map(timed),
    result?.victims?.map(timed),
  ].map((each) =>
    Map.groupBy(
      within(each ?? [], viewport.from, viewport.to).sort((a, b) => a.start - b.start),
      laneKey,
    ),
  );
  const place = (time) => Math.min(1, Math.max(0, viewport.place(time)));
  const box = ({ start, end }) => ({
    left: percent(place(start)),
    width: percent(place(end) - place(start)),
  });
  const side = ({ start }) => ((1 - place(start)) * width < LABEL_PX ? "flipped" : "");

  for (const { key, marks } of chart.rows.values()) {
    const shortages = (shortOf.get(key) ?? []).slice(0, MOST_MARKS);
    const victims = (victimsOf.get(key) ?? []).slice(0, MOST_MARKS);
    let labelledUntil = -1;
    const shortage = (each) => {
      const hasRoom = place(each.start) * width > labelledUntil;
      if (hasRoom) labelledUntil = place(each.start) * width + LABEL_PX;
      const text = `${amount(each.dimension, each.needed - each.free)} short: ${amount(each.dimension, each.free)} free`;
      return h(`.shortage.${side(each)}`, { style: box(each) }, hasRoom && h("b", text));
    };
    fill(
      marks,
      victims.map((each) => h(".victim", { style: box(each) }, h("b", "To evict"))),
      shortages.map(shortage),
      inRows(stepsOf.get(key) ?? []).map((each) => {
        const narrow = (place(each.end) - place(each.start)) * width < each.label.length * 6.5 + 12;
        const style = { ...box(each), "--row": each.row };
        return h(`.step.${narrow && each.last ? `narrow.${side(each)}` : ""}`, { style }, h("b", each.label));
      }),
    );
  }
}

/** Steps that overlap get a row each. Where they need too many rows, those that touch become one bar. */
function inRows(steps) {
  const rows = [];
  for (const step of steps) {
    const row = rows.find((each) => each.at(-1).end <= step.start) ?? rows[rows.push([]) - 1];
    row.push({ ...step, label: step.step && step.step !== "main" ? step.step : amounts(step.demand) });
    if (rows.length > STEP_ROWS || steps.length > MOST_MARKS) return numbered([merged(steps)]);
  }
  return numbered(rows);
}

const numbered = (rows) =>
  rows.flatMap((bars, row) => bars.map((bar) => ({ ...bar, row, last: bar === bars.at(-1) })));

function merged(steps) {
  const bars = [];
  for (const { start, end } of steps) {
    const last = bars.at(-1);
    if (last?.end >= start) Object.assign(last, { end: Math.max(last.end, end), steps: last.steps + 1 });
    else bars.push({ start, end, steps: 1 });
  }
  return bars.map((bar) => ({ ...bar, label: count(bar.steps, "step") }));
}
