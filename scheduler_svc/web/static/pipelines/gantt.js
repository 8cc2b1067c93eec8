// A flexible plan as a Gantt chart, or as a table. Only the rows in sight are drawn, so any number will do.

import { count } from "../base/amounts.js";
import { button, iconButton, input, segments, table } from "../base/controls.js";
import { fill, h, percent, state } from "../base/dom.js";
import { icon } from "../base/icons.js";
import { DAY, HOUR, MINUTE, clock, day, format, length, midnight, period, snap } from "../base/time.js";
import { barsOf, describe, extent, foldedBars, summaryOf, waits } from "./bars.js";

const ROW_PX = 32;
const ROWS_IN_SIGHT = 15;
const TABLE_ROWS = 100;
const TICK_PX = 76;
const FINEST = 1 / 500; // of the width: bars with a smaller gap between them are drawn as one
const SHORTEST_SPAN_S = 10;
const TICKS_S = [
  [1, 2, 5, 10, 15, 30],
  [1, 2, 5, 10, 15, 30].map((each) => each * MINUTE),
  [1, 2, 3, 6, 12].map((each) => each * HOUR),
].flat();
const FILTERS = [
  ["all", "All", () => true],
  ["critical", "Critical path", (bar) => bar.critical],
  ["waiting", "Waiting", waits],
];
// From the bottom up: the class, its name in the legend, and the bar's time in that layer, if it has any.
const LAYERS = [
  ["wait", "Wait", (bar) => waits(bar) && [bar.ready, bar.start]],
  ["kept", "Storage", (bar) => bar.kind === "storage" && [bar.start, bar.end]],
  ["sent", "Transfer (estimated)", (bar) => bar.kind === "transfer" && [bar.start, bar.end]],
  ["run", "Step", (bar) => bar.kind === "step" && !bar.critical && [bar.start, bar.end]],
  ["critical", "Critical path", (bar) => bar.critical && [bar.start, bar.end]],
];

const exactClock = format({ hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" });
let charts = 0;

/** `plan` is a check's result or a scheduling. The element's `show` draws another, and keeps the user's place. */
export function ganttChart(plan) {
  const id = `gantt-${++charts}`;
  const opened = new Set();
  let bars, matching, rows, drawn, selectedKey;
  let [filter, asTable, tableRows, zoom] = [FILTERS[0][0], false, TABLE_ROWS, 1];

  const summary = h("p.gantt-summary");
  const search = input({ type: "search", "aria-label": "Find a step", placeholder: "Find a step" });
  const zooming = h(
    ".joined",
    iconButton("minus", "Zoom out", () => zoomBy(1 / 2)),
    iconButton("plus", "Zoom in on the chosen row", () => zoomBy(2)),
  );
  const forms = [
    [false, "Chart"],
    [true, "Table"],
  ];
  const toolbar = h(
    ".toolbar",
    segments("Steps to show", FILTERS, filter, (value) => ((filter = value), refilter())),
    search,
    segments("Show as", forms, asTable, (value) => ((asTable = value), arrange())),
    zooming,
  );
  const scale = h(".gantt-track");
  const canvas = h(".gantt-rows", { role: "none" });
  const tree = h(
    ".gantt-tree",
    { role: "tree", tabindex: 0, "aria-label": "Steps, by start", onscroll: draw, onkeydown, onclick },
    canvas,
  );
  const reading = h("p.gantt-reading");
  const cutOff = h("p.gantt-cut-off");
  const legend = h(".legend");
  const chart = h(
    "div",
    h(".gantt-axis", { "aria-hidden": true }, h("b"), scale),
    tree,
    cutOff,
    reading,
    legend,
  );
  const text = h("div");
  const style = { "--row": `${ROW_PX}px`, "--rows": ROWS_IN_SIGHT };
  const element = h(".gantt", { style }, summary, toolbar, chart, text);

  const selected = () =>
    Math.max(
      0,
      rows.findIndex((row) => row.key === selectedKey),
    );

  function show(plan) {
    const next = JSON.stringify([plan.bookings, plan.transfers]);
    if (next === drawn) return;
    [drawn, bars] = [next, barsOf(plan)];
    summary.textContent = summaryOf(plan, bars);
    const used = LAYERS.filter(([, , timeOf]) => bars.some(timeOf)).reverse();
    fill(
      legend,
      used.map(([layer, name]) => h("span", h(`i.swatch.${layer}`), name)),
      h("span.hint", "↑ ↓ choose a row · → ← open and close it · + − zoom"),
    );
    arrange();
  }

  function refilter() {
    [zoom, tableRows, tree.scrollTop] = [1, TABLE_ROWS, 0];
    arrange();
  }

  function arrange() {
    const [, , passes] = FILTERS.find(([value]) => value === filter);
    const words = search.value.trim().toLowerCase();
    matching = bars.filter((bar) => passes(bar) && `${bar.name} ${bar.place}`.toLowerCase().includes(words));
    const placed = (siblings, parent) =>
      siblings.map((bar, index) => ({ ...bar, parent, position: index + 1, siblings: siblings.length }));
    rows = placed(filter === "critical" ? matching : foldedBars(matching)).flatMap((row) =>
      opened.has(row.key) ? [row, ...placed(row.members, row.key)] : row,
    );
    chart.hidden = zooming.hidden = asTable || !rows.length;
    canvas.style.height = `${rows.length * ROW_PX}px`;
    if (!rows.length) fill(text, state("No step matches", "Choose All, or search for something else."));
    else fill(text, asTable && listed());
    draw();
  }

  function listed() {
    const more = () => ((tableRows += TABLE_ROWS), arrange());
    return [
      table(
        ["Step", "Where", "Amount", "When", "Waits first"],
        matching
          .slice(0, tableRows)
          .map((bar) => [
            [h("b", bar.name), bar.critical && h("p.muted", "On the critical path")],
            bar.place,
            bar.size,
            period(bar.start, bar.end),
            waits(bar) ? length(bar.start - bar.ready) : "No",
          ]),
      ),
      matching.length > tableRows &&
        h(
          ".more.rest",
          h("span.muted", `${tableRows} of ${count(matching.length, "row")} `),
          button("Show more", more),
        ),
    ];
  }

  /** The time in sight: all of the matching bars, or when zoomed in, the part around the chosen row's start. */
  function sight() {
    const { ready, end } = extent(matching);
    const span = Math.max(1, end - ready) / zoom;
    const from = Math.max(ready, Math.min(end - span, rows[selected()].start - span / 4));
    return { from, span, place: (time) => Math.min(1, Math.max(0, (time - from) / span)) };
  }

  function zoomBy(factor) {
    if (factor < 1 || sight().span > SHORTEST_SPAN_S) zoom = Math.max(1, zoom * factor);
    draw();
  }

  function draw() {
    if (chart.hidden) return;
    const [view, chosen] = [sight(), selected()];
    const ticks = ticksOf(view, Math.max(2, Math.floor(scale.clientWidth / TICK_PX)));
    const first = Math.max(0, Math.floor(tree.scrollTop / ROW_PX) - ROWS_IN_SIGHT);
    const near = [...rows.keys()].slice(first, first + 3 * ROWS_IN_SIGHT + 1);
    const at = (time) => ({ style: { left: percent(view.place(time)) } });
    chart.querySelector("b").textContent = day(view.from);
    fill(
      scale,
      ticks.map(([time, label]) => h("span", at(time), h("span", label))),
    );
    fill(
      canvas,
      h(
        ".gantt-track.gantt-grid",
        ticks.map(([time]) => h("span", at(time))),
      ),
      [...new Set([...near, chosen])].map((index) => rowElement(index, index === chosen, view)),
    );
    showRowsInSight();
    tree.setAttribute("aria-activedescendant", `${id}-${chosen}`);
    fill(reading, h("b", rows[chosen].name), " ", describe(rows[chosen]));
  }

  function showRowsInSight() {
    const [top, bottom] = [0, tree.clientHeight].map((px) => Math.round((tree.scrollTop + px) / ROW_PX));
    cutOff.hidden = bottom - top >= rows.length;
    cutOff.textContent = `Rows ${top + 1} to ${bottom} of ${rows.length}. Scroll for the others.`;
  }

  function rowElement(index, isChosen, view) {
    const row = rows[index];
    const attributes = {
      id: `${id}-${index}`,
      role: "treeitem",
      title: `${row.name}\n${describe(row)}`,
      "aria-label": `${row.name}: ${describe(row)}`,
      "aria-selected": isChosen,
      "aria-expanded": row.members && opened.has(row.key),
      "aria-level": row.parent ? 2 : 1,
      "aria-posinset": row.position,
      "aria-setsize": row.siblings,
      "data-index": index,
      style: { top: `${index * ROW_PX}px` },
    };
    return h(
      ".gantt-row",
      attributes,
      h(
        ".gantt-name",
        row.members && icon("right"),
        h("span", h("bdi", row.name)),
        h("small", row.members?.length),
      ),
      h(".gantt-track", marksOf(row.members ?? [row], view)),
    );
  }

  function choose(index) {
    index = Math.min(rows.length - 1, Math.max(0, index));
    selectedKey = rows[index].key;
    const top = index * ROW_PX;
    tree.scrollTop = Math.min(top, Math.max(tree.scrollTop, top + ROW_PX - tree.clientHeight));
    draw();
  }

  function toggle({ key, members }, open = !opened.has(key)) {
    if (members) opened[open ? "add" : "delete"](key);
    arrange();
  }

  function onclick({ target }) {
    const index = target.closest("[data-index]")?.dataset.index;
    if (!index) return;
    selectedKey = rows[index].key;
    toggle(rows[index]);
  }

  function onkeydown(event) {
    const index = selected();
    const row = rows[index];
    const action = {
      ArrowDown: () => choose(index + 1),
      ArrowUp: () => choose(index - 1),
      PageDown: () => choose(index + ROWS_IN_SIGHT - 1),
      PageUp: () => choose(index - ROWS_IN_SIGHT + 1),
      Home: () => choose(0),
      End: () => choose(Infinity),
      ArrowRight: () => toggle(row, true),
      ArrowLeft: () => (row.parent ? choose(index - row.position) : toggle(row, false)),
      Enter: () => toggle(row),
      "+": () => zoomBy(2),
      "=": () => zoomBy(2),
      "-": () => zoomBy(1 / 2),
    }[event.key];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  }

  search.addEventListener("input", refilter);
  new ResizeObserver(draw).observe(tree);
  show(plan);
  return Object.assign(element, { show });
}

function marksOf(bars, { from, span, place }) {
  return LAYERS.map(([layer, , timeOf]) => {
    const times = bars.map(timeOf).filter((each) => each && each[1] >= from && each[0] <= from + span);
    const merged = [];
    for (const [left, right] of times.map((each) => each.map(place)).sort(([a], [b]) => a - b)) {
      const last = merged.at(-1);
      if (last && left <= last.right + FINEST) last.right = Math.max(last.right, right);
      else merged.push({ left, right });
    }
    return merged.map(({ left, right }) =>
      h(`i.${layer}`, { style: { "--left": percent(left), width: percent(right - left) } }),
    );
  });
}

/** At most so many round times on the viewer's clock, each with its label. */
function ticksOf({ from, span }, most) {
  const step = TICKS_S.find((each) => each >= span / most) ?? Math.ceil(span / most / DAY) * DAY;
  const nth = (n) => (step < DAY ? snap(from + n * step, step) : midnight(from, (n * step) / DAY));
  const label = (time) => (time === midnight(time) ? day : step < MINUTE ? exactClock : clock)(time);
  return [...new Set(Array.from({ length: most + 2 }, (_, n) => nth(n)))]
    .filter((time) => time >= from && time < from + span)
    .map((time) => [time, label(time)]);
}
