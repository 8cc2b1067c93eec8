// What this site earned in a month, or what its projects spent anywhere.

import { parameters, remember } from "../base/address.js";
import { price } from "../base/amounts.js";
import { download, get, some, withQuery } from "../base/api.js";
import { button, checkbox, iconButton, segments, table } from "../base/controls.js";
import { h, state } from "../base/dom.js";
import { format, iso, now } from "../base/time.js";
import { livePanel } from "./live.js";

const PATH = "v1/reports/charges";
const MOST_ROWS = 200;
const SIDES = [
  ["earned", "Earned here"],
  ["spent", "Spent anywhere"],
];
const KEYS = { project: "Project", user: "User", peer: "Peer", resource: "Resource" };
const NO_KEYS = ","; // an empty `group_by` would mean all of them

// Months are those of UTC, as for budgets, so that two sites bill the same month.
const monthName = format({ month: "long", year: "numeric", timeZone: "UTC" });
const monthOf = (time) => iso(time).slice(0, 7);
const startOf = (month, later = 0) => Date.UTC(month.slice(0, 4), month.slice(5) - 1 + later) / 1000;

export function chargePanel(signal) {
  const given = parameters();
  const shown = {
    month: /^[2-8]\d{3}-(0[1-9]|1[0-2])$/.test(given.month) ? given.month : monthOf(now()),
    side: given.side === "spent" ? "spent" : "earned",
    group: given.group ?? "project,resource",
  };
  const keys = () => Object.keys(KEYS).filter((key) => shown.group.split(",").includes(key));
  const query = (group_by = keys().join() || NO_KEYS) => ({
    from: iso(startOf(shown.month)),
    to: iso(startOf(shown.month, 1)),
    side: shown.side,
    group_by,
  });

  function set(changes) {
    remember(Object.assign(shown, changes));
    month.textContent = monthName(startOf(shown.month));
    element.restart();
  }

  // The service adds up the total, as sums of money are exact only there.
  const load = () => Promise.all([some(PATH, query(), MOST_ROWS), get(PATH, query(NO_KEYS))]);

  function render([{ items, more }, totals]) {
    const name = monthName(startOf(shown.month));
    if (!items.length)
      return state(`Nothing ${shown.side} in ${name}`, "Only resources with tariffs charge for their use.");
    const total = price(Object.fromEntries(totals.items.map((each) => [each.currency, each.amount])));
    const cells = (row) => [
      ...keys().map((key) => row[key] || h("span.muted", "None")),
      price({ [row.currency]: row.amount }),
    ];
    return [
      h(
        ".total",
        h("strong", total),
        h("p.muted", `${shown.side} in ${name} (UTC), with what is booked for the rest of it`),
      ),
      keys().length > 0 &&
        h(".charges", table([...keys().map((key) => KEYS[key]), "Amount"], items.map(cells))),
      more && h("p.muted.rest", `These are the first ${items.length} rows. The total and the CSV have all.`),
    ];
  }

  const month = h("b.month", { "aria-live": "polite" }, monthName(startOf(shown.month)));
  const step = (later) => () => set({ month: monthOf(startOf(shown.month, later)) });
  const boxes = Object.entries(KEYS).map(([key, name]) =>
    checkbox(name, { value: key, checked: keys().includes(key) }),
  );
  const regroup = () =>
    set({
      group:
        boxes
          .filter((box) => box.control.checked)
          .map((box) => box.control.value)
          .join() || "none",
    });
  const csv = () =>
    download(withQuery(PATH, { ...query(), format: "csv" }), `${shown.side}-${shown.month}.csv`);
  const actions = [
    h(
      ".actions",
      iconButton("left", "Previous month", step(-1)),
      month,
      iconButton("right", "Next month", step(1)),
    ),
    segments("Side", SIDES, shown.side, (side) => set({ side })),
    h(
      ".actions.grouping",
      { role: "group", "aria-label": "Group by", onchange: regroup },
      h("span.muted", "By"),
      boxes,
    ),
    button("CSV", csv, { symbol: "download" }),
  ];
  const element = livePanel({
    title: "Charges",
    what: "the charges",
    signal,
    everyMs: 60_000,
    actions,
    load,
    render,
  });
  return element;
}
