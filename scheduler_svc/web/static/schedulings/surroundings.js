// What is left of a scheduling, on the timeline of its resources, to judge an extension or a move.

import { h, state } from "../base/dom.js";
import { DAY, HOUR, now, seconds, timed } from "../base/time.js";
import { drawMarks } from "../book/marks.js";
import { Chart } from "../chart/chart.js";
import { legend } from "../chart/toolbar.js";
import { Viewport } from "../chart/viewport.js";

export function surroundings(scheduling, { me, signal }) {
  const start = Math.max(now(), seconds(scheduling.start));
  const span = Math.min(30 * DAY, Math.max(6 * HOUR, 2 * (seconds(scheduling.end) - start)));
  const layout = scheduling.bookings.map(timed);
  const chart = new Chart({
    me,
    signal,
    viewport: new Viewport(span, start - span / 8),
    filter: { resources: [...new Set(layout.map((each) => each.resource))].join() },
    empty: () => state("No lanes to show", "Its peers have not been heard from."),
    onDraw: ({ width }) => drawMarks(chart, width, { start: 0, layout }),
  });
  chart.feature(layout);
  return h(".chart", chart.element, legend("", { request: "This booking" }));
}
