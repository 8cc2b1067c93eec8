// Drawing one row. A lane's full height is its instance's capacity, and a fold is darker where it is fuller.

import { now } from "../base/time.js";
import { palette } from "./palette.js";
import { within } from "./summary.js";

const HEADROOM_PX = 5;
const LEAST_PX = 2; // so that a small booking on a large instance still shows
const TEXT_PX = 12;
const MARK_PX = 9; // the height of a mark's band, at least
const SIGN_PX = 8; // half the width of a warning sign
const OWN_PX = 3;
const FAINTEST = 0.12; // so that the least use differs from none

/** An empty canvas to draw on, where `x` turns a time into a pixel. */
function sheetOf(canvas, { width, height }, viewport) {
  const ratio = devicePixelRatio;
  const pixels = { width: Math.round(width * ratio), height: Math.round(height * ratio) };
  if (canvas.width !== pixels.width || canvas.height !== pixels.height) Object.assign(canvas, pixels);
  const pen = canvas.getContext("2d");
  pen.reset();
  pen.scale(ratio, ratio);
  const ink = palette();
  const x = (time) =>
    Math.round(Math.min(width + 4, Math.max(-4, viewport.place(time) * width)) * ratio) / ratio;
  const visible = (spans) => within(spans, viewport.from, viewport.to);
  Object.assign(pen, { font: ink.font, textBaseline: "middle" });
  return { pen, ink, x, width, height, visible };
}

export function paintLane(canvas, size, lane, named, viewport, ticks) {
  const { height } = size;
  const y = (amount) =>
    height -
    (amount > 0 ? Math.max(LEAST_PX, Math.round((amount / lane.total) * (height - HEADROOM_PX))) : 0);
  const sheet = { ...sheetOf(canvas, size, viewport), y };
  const { visible } = sheet;

  paintGrid(sheet, ticks);
  paintUse(sheet, visible(lane.runs), named.length > 0);
  for (const booking of visible(named)) paintBooking(sheet, booking.name, visible(booking.blocks));
  for (const span of visible(lane.closed)) paintMaintenance(sheet, span);
  paintMarks(sheet, visible(lane.marks), 1, SIGN_PX); // above the names of the bookings
}

/** With a project or a user chosen, the heat is theirs. Otherwise a line below it shows the viewer's own. */
export function paintFold(canvas, size, { cells, marks, total, instances, whose }, viewport) {
  const sheet = sheetOf(canvas, size, viewport);
  const { pen, ink, x, height, visible } = sheet;
  const boxes = visible(cells).map((cell) => ({ ...cell, left: x(cell.start), right: x(cell.end) - 1 }));
  pen.fillStyle = ink.grid;
  for (const { left, right } of boxes) pen.fillRect(left, 0, right - left, height);
  pen.fillStyle = whose ? ink.own : ink.heat;
  for (const { left, right, taken, own } of boxes) {
    const used = whose ? own : taken;
    pen.globalAlpha = used && FAINTEST + ((1 - FAINTEST) * used) / total;
    pen.fillRect(left, 0, right - left, height);
  }
  pen.globalAlpha = 1;
  for (const { left, right } of whose ? [] : boxes.filter((box) => box.own)) {
    pen.clearRect(left, height - OWN_PX - 1, right - left, 1);
    pen.fillStyle = ink.own;
    pen.fillRect(left, height - OWN_PX, right - left + 1, OWN_PX);
  }
  paintMarks(sheet, visible(marks), instances, height / 2);
}

/**
 * Each kind has a pattern and a place of its own. Maintenance hangs from the top, as far as its share of the
 * instances. Jobs lie at the bottom, and a risk is a line with a warning sign, at `riskY`.
 */
function paintMarks({ pen, ink, x, height }, marks, all, riskY) {
  let signed = -Infinity;
  for (const { kind, start, end, instances } of marks) {
    const [left, width] = [x(start), Math.max(LEAST_PX, x(end) - x(start))];
    if (kind === "at_risk") {
      pen.fillStyle = ink.surface;
      pen.fillRect(left, riskY - 2.5, width, 5);
      pen.fillStyle = ink.bad;
      pen.fillRect(left, riskY - 1.5, width, 3);
      continue;
    }
    const tall = kind === "closed" ? Math.max(MARK_PX, (height * instances) / all) : MARK_PX;
    const top = kind === "closed" ? 0 : height - tall - OWN_PX;
    pen.fillStyle = kind === "closed" ? ink.maintenance : ink.outside;
    pen.fillRect(left, top, width, tall);
    pen.strokeStyle = ink["others-edge"];
    pen.strokeRect(left + 0.5, top + 0.5, width - 1, tall - 1);
  }
  for (const { start } of marks.filter((mark) => mark.kind === "at_risk")) {
    const left = Math.max(0, x(start), x(now())); // the past is veiled
    if (left > signed + 4 * TEXT_PX) paintWarning(pen, ink, (signed = left) + SIGN_PX, riskY);
  }
}

function paintWarning(pen, ink, x, y) {
  const sign = new Path2D(`M${x} ${y - SIGN_PX}l${SIGN_PX} 14h${-2 * SIGN_PX}z`);
  Object.assign(pen, { fillStyle: ink.bad, strokeStyle: ink.surface, lineWidth: 2, lineJoin: "round" });
  pen.stroke(sign);
  pen.fill(sign);
  pen.fillStyle = ink.surface;
  pen.fillRect(x - 1, y - 3, 2, 4.5);
  pen.fillRect(x - 1, y + 2.5, 2, 2);
}

function paintGrid({ pen, ink, x, height }, { major, minor }) {
  pen.fillStyle = ink.grid;
  for (const time of minor) pen.fillRect(x(time), 0, 1, height);
  pen.fillStyle = ink.line;
  for (const time of major) pen.fillRect(x(time), 0, 1, height);
}

/** Where one's own bookings have names, their blocks cover a paler summary. */
function paintUse({ pen, ink, x, y }, runs, named) {
  const layers = [
    ["others", "taken", ink.othersHold, ink.hold],
    ["own", "others", ink.others, ink["others-edge"]],
    ["ownFirm", "own", ink.ownHold, ink.own],
    [null, "ownFirm", named ? ink["own-soft"] : ink.own, null],
  ];
  // Plain rectangles, since one jagged path costs many times more to fill.
  for (const [below, level, style, edge] of layers) {
    const boxes = runs
      .filter((run) => run[level] > (run[below] ?? 0))
      .map((run) => [
        x(run.start),
        y(run[level]),
        x(run.end) - x(run.start),
        y(run[below] ?? 0) - y(run[level]),
      ]);
    pen.fillStyle = style;
    for (const box of boxes) pen.fillRect(...box);
    if (!edge) continue;
    pen.fillStyle = edge;
    for (const [left, top, width] of boxes) pen.fillRect(left, top, width, 1);
  }
}

function paintBooking({ pen, ink, x, y }, name, blocks) {
  const boxes = blocks.map(({ start, end, base, top }) => [
    x(start),
    y(top),
    x(end) - x(start),
    y(base) - y(top),
  ]);
  if (!boxes.length) return;
  pen.fillStyle = ink.own;
  pen.beginPath();
  boxes.forEach(([left, top, width, height], index) => {
    const [first, last] = [index === 0, index === boxes.length - 1];
    const gap = height > 3 ? 1 : 0;
    const corners = [first, last, false, false].map((outer) => (outer ? 3 : 0));
    pen.roundRect(left, top, Math.max(LEAST_PX, width - (last ? 1 : 0)), Math.max(1, height - gap), corners);
  });
  pen.fill();
  const [left, top, width, height] = boxes.reduce((widest, box) => (box[2] > widest[2] ? box : widest));
  pen.fillStyle = ink["on-own"];
  if (height >= TEXT_PX)
    pen.fillText(shortened(pen, name ?? "", width - 11), Math.max(0, left) + 6, top + height / 2);
}

function paintMaintenance({ pen, ink, x, height }, { start, end }) {
  const [left, width] = [x(start), Math.max(LEAST_PX, x(end) - x(start))];
  pen.fillStyle = ink.maintenance;
  pen.fillRect(left, HEADROOM_PX, width, height);
  pen.strokeStyle = ink["others-edge"];
  pen.strokeRect(left + 0.5, HEADROOM_PX + 0.5, width - 1, height);
  const text = "Maintenance";
  const needed = pen.measureText(text).width + 8;
  if (width < needed + 6) return;
  const middle = (height + HEADROOM_PX) / 2;
  pen.fillStyle = ink.surface;
  pen.fillRect(left + (width - needed) / 2, middle - 8, needed, 16);
  pen.fillStyle = ink.text;
  pen.fillText(text, left + (width - needed) / 2 + 4, middle);
}

/** No label is drawn where fewer than five letters would fit. */
function shortened(pen, text, room) {
  if (pen.measureText(text).width <= room) return text;
  const letters = [...text].slice(0, Math.max(0, Math.floor(room / 4)));
  while (letters.length >= 5 && pen.measureText(`${letters.join("")}…`).width > room) letters.pop();
  return letters.length >= 5 ? `${letters.join("").trimEnd()}…` : "";
}
