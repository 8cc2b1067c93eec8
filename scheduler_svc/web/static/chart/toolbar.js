// The controls above the chart, and the legend below it.

import { button, iconButton, segments } from "../base/controls.js";
import { h } from "../base/dom.js";
import { DAY, HOUR } from "../base/time.js";

const SPANS = [
  [HOUR, "Hour"],
  [6 * HOUR, "6 h"],
  [DAY, "Day"],
  [3 * DAY, "3 days"],
  [7 * DAY, "Week"],
  [30 * DAY, "Month"],
];
const KINDS = {
  own: "Yours",
  "own-hold": "Your holds",
  others: "Others",
  "others-hold": "Others’ holds",
  closed: "Maintenance",
};

export function toolbar(viewport, ...filters) {
  const zoom = segments("Zoom", SPANS, viewport.span, (span) => viewport.zoom(span));
  viewport.addEventListener("change", () => zoom.choose(viewport.span));
  return h(
    ".toolbar",
    h(
      ".joined",
      iconButton("left", "Earlier", () => viewport.pan(-0.5)),
      button("Now", () => viewport.showNow()),
      iconButton("right", "Later", () => viewport.pan(0.5)),
    ),
    zoom,
    h(".filters", filters),
  );
}

export const legend = (hint, more = {}) =>
  h(
    ".legend",
    Object.entries({ ...KINDS, ...more }).map(([kind, name]) => h("span", h(`i.swatch.${kind}`), name)),
    h("span.hint", hint),
  );
