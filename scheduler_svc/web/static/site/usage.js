// The usage chart: for each group, the share of the capacity that it booked in each day or week.

import { parameters, remember } from "../base/address.js";
import { dimensionName, inOrder, share } from "../base/amounts.js";
import { download, get, withQuery } from "../base/api.js";
import { button, segments, select } from "../base/controls.js";
import { h, percent, state } from "../base/dom.js";
import { day, format, iso, midnight, now } from "../base/time.js";
import { dimensionSelect } from "../chart/filters.js";
import { livePanel } from "./live.js";

const GROUPS = [
  ["resource", "Resource"],
  ["project", "Project"],
  ["peer", "Peer"],
];
// The first column's distance from today, and the days in a column.
const PERIODS = new Map([
  ["around", { name: "Last week and next", first: -6, days: 1, columns: 14 }],
  ["days", { name: "Last 14 days", first: -13, days: 1, columns: 14 }],
  ["weeks", { name: "Last 12 weeks", first: -83, days: 7, columns: 12 }],
]);
const MOST_ROWS = 20;

const date = format({ day: "numeric", month: "short" });
// "1.5%" and "28%".
const rounded = new Intl.NumberFormat("en-GB", { style: "percent", maximumSignificantDigits: 2 }).format;
const spellShare = (part) => (part > 0 && part < 0.001 ? "<0.1%" : rounded(part));
const sum = (rows, field) => rows.reduce((total, row) => total + (row?.[field] ?? 0), 0);

export function usagePanel(signal) {
  const given = parameters();
  const shown = {
    by: GROUPS.some(([by]) => by === given.by) ? given.by : "resource",
    period: PERIODS.has(given.period) ? given.period : "around",
  };
  const dimension = dimensionSelect(() => element.restart());

  function edges() {
    const { first, days, columns } = PERIODS.get(shown.period);
    return Array.from({ length: columns + 1 }, (_, index) => midnight(now(), first + index * days));
  }

  const query = (from, to) => ({ from: iso(from), to: iso(to), group_by: shown.by });

  async function load() {
    const times = edges();
    const columns = await Promise.all(
      times.slice(1).map(async (end, index) => {
        const { items } = await get("v1/reports/usage", query(times[index], end));
        return { start: times[index], end, items };
      }),
    );
    while (columns.length > 7 && !columns[0].items.length) columns.shift(); // before the site offered anything
    return columns;
  }

  function render(columns) {
    dimension.offer(inOrder(columns.flatMap(({ items }) => items.map((row) => row.dimension))));
    return chart(columns, dimension.value, shown.by);
  }

  const set = (changes) => (Object.assign(shown, changes), remember(changes), element.restart());
  const periods = [...PERIODS].map(([key, { name }]) => [key, name]);
  const csv = () =>
    download(
      withQuery("v1/reports/usage", { ...query(edges()[0], edges().at(-1)), format: "csv" }),
      "usage.csv",
    );
  const actions = [
    segments("Group by", GROUPS, shown.by, (by) => set({ by })),
    dimension,
    select(periods, {
      "aria-label": "Period",
      value: shown.period,
      onchange: ({ target }) => set({ period: target.value }),
    }),
    button("CSV", csv, { symbol: "download" }),
  ];
  const element = livePanel({
    title: "Usage",
    what: "the usage",
    signal,
    everyMs: 60_000,
    actions,
    load,
    render,
  });
  return element;
}

function chart(columns, wanted, by) {
  // Projects and peers share all that is on offer, so any row of a period says how much that was.
  const shared = by !== "resource";
  const groups = Map.groupBy(
    columns.flatMap(({ items }) => items),
    (row) => row.group,
  );
  const series = [...groups].flatMap(([group, rows]) => {
    const dimensions = inOrder(rows.filter((row) => !shared || row.booked_hours).map((row) => row.dimension));
    const dimension = wanted ? dimensions.find((name) => name === wanted) : dimensions[0];
    const cells = columns.map(({ items }) => {
      const all = items.filter((row) => row.dimension === dimension);
      const idle = shared && all[0] ? { ...all[0], group, booked_hours: 0, utilisation: 0 } : undefined;
      return all.find((row) => row.group === group) ?? idle;
    });
    const [booked, available] = [sum(cells, "booked_hours"), sum(cells, "available_hours")];
    return dimension
      ? [{ group, dimension, cells, booked, available, used: available && booked / available }]
      : [];
  });
  if (!series.length)
    return state("Nothing to report", "Use appears here once this site has resources and bookings.");
  const isToday = ({ start, end }) => start <= now() && now() < end;

  function bar(cell, index) {
    const { start } = columns[index];
    const text = cell?.utilisation == null ? "nothing on offer" : `${spellShare(cell.utilisation)} booked`;
    const style = { "--filled": percent(Math.min(1, cell?.utilisation ?? 0)) };
    const label = `${day(start)}: ${text}`;
    return h(
      `.bar.${start > now() ? "ahead" : ""}.${cell?.utilisation > 0.7 ? "tall" : ""}`,
      { style, role: "img", title: label, "aria-label": label },
      h("i", cell?.utilisation > 0 && h("small", spellShare(cell.utilisation))),
    );
  }

  const row = ({ group, dimension, cells, booked, available, used }) => [
    h(
      ".about",
      h("b", group),
      h("p", h("strong", spellShare(used)), ` of ${dimensionName(dimension)}`),
      h("small", `${share(dimension, Math.round(booked), Math.round(available))}-hours`),
    ),
    h(".bars", cells.map(bar)),
  ];
  return [
    h(
      ".usage",
      series
        .sort((a, b) => b.used - a.used)
        .slice(0, MOST_ROWS)
        .map(row),
      h("span"),
      h(
        ".bars.dates",
        { "aria-hidden": true },
        columns.map((each) => (isToday(each) ? h("b", "Now") : h("span", date(each.start)))),
      ),
    ),
    h(
      ".legend",
      h("span", h("i.swatch.own"), "Booked"),
      h("span", h("i.swatch.ahead"), "Booked ahead"),
      h(
        "span.hint",
        series.length > MOST_ROWS
          ? `The ${MOST_ROWS} largest of ${series.length}. The CSV has all.`
          : "As a share of the capacity, less maintenance",
      ),
    ),
  ];
}
