// The My bookings view: a list, and the chosen one beside it.

import { link, parameters, remember } from "../base/address.js";
import { amounts, count } from "../base/amounts.js";
import { all, get, some } from "../base/api.js";
import { budgetsLeft } from "../base/budgets.js";
import { button, checkbox, heading, input, segments } from "../base/controls.js";
import { h, loading, refill, state } from "../base/dom.js";
import { icon } from "../base/icons.js";
import { poll } from "../base/poll.js";
import { DAY, MINUTE, format, iso, now, periodOf, seconds } from "../base/time.js";
import { nameOf, subscribe } from "./actions.js";
import { detail, stateBadge } from "./detail.js";
import { riskBadge } from "./jobs.js";

const PAGE = 500;
const PAST_DAYS = 30;
const TABS = [
  ["", "Current"],
  ["ended", "Ended"],
];

const month = format({ month: "short" });
const date = format({ day: "numeric" });

export function schedulingsView({ me, signal }) {
  const shown = { show: "", id: "", q: "", everyone: "", ...parameters() };
  const list = h(".entries", loading("schedulings"));
  const chosen = h("article.card.detail", { tabindex: -1, "aria-label": "Chosen scheduling" });
  const left = h("span");
  let most = PAGE;
  let found; // the list's page
  let apart; // the chosen scheduling, if the list lacks it
  let opened = new AbortController();

  const onProblem = (problem) =>
    problem.status && refill(list, problem.message, (text) => state("They cannot be listed", text));
  const refresh = poll({ signal, everyMs: 3000, onProblem }, async () => {
    // The list can be large, so it is fetched only when the ledger has moved, and once a minute.
    const { seq } = (await all("v1/peers")).find((peer) => peer.peer_id === me.peer_id) ?? {};
    const version = [seq, shown.show, most, Math.floor(now() / MINUTE)].join();
    const from = iso(now() - (shown.show ? PAST_DAYS * DAY : 0));
    if (found?.version !== version) {
      // An admin is given everybody's quotas, and has them on the Site view.
      if (me.role !== "admin") left.textContent = budgetsLeft(await all("v1/quotas"), me.peer_id);
      found = { ...(await some("v1/schedulings", { from }, most)), version };
    }
    const { id } = shown;
    const listed = !id || found.items.some((each) => each.scheduling_id === id);
    if (listed) apart = null;
    else if (apart?.missing !== id)
      apart = await get(`v1/schedulings/${encodeURIComponent(id)}`).catch(missing(id));
    render();
  });

  function set(changes) {
    Object.assign(shown, changes);
    remember(changes);
    if (found) render();
  }

  function render() {
    const words = shown.q.toLowerCase().split(/\s+/);
    const matches = (each) => words.every((word) => textOf(each).includes(word));
    const items = found.items
      .filter(
        (each) =>
          (each.phase === "ended") === Boolean(shown.show) &&
          (shown.everyone || each.project === me.project) &&
          matches(each),
      )
      .sort((a, b) => a.start.localeCompare(b.start) * (shown.show ? -1 : 1));
    const one = shown.id
      ? [...found.items, apart].find((each) => each?.scheduling_id === shown.id)
      : items[0];
    const more = () => ((most += PAGE), refresh());
    split.classList.toggle("opened", Boolean(shown.id));
    chosen.hidden = !one && !shown.id;
    refill(list, [items, one?.scheduling_id, found.more, shown.q, shown.show], () => [
      items.length ? items.map((each) => entry(each, each === one)) : nothing(shown),
      found.more && h(".more", button("Load newer ones", more)),
    ]);
    refill(chosen, [one], () => [
      button("All schedulings", () => set({ id: "" }), { kind: "back", symbol: "left" }),
      one ? open(one) : state("No such scheduling", "It may be another project’s. Choose one from the list."),
    ]);
  }

  function open(scheduling) {
    opened.abort();
    opened = new AbortController();
    return detail(scheduling, { me, signal: AbortSignal.any([signal, opened.signal]) }, () => {
      set({ id: scheduling.scheduling_id });
      found.version = null;
      refresh();
    });
  }

  function entry(scheduling, isChosen) {
    const id = scheduling.scheduling_id;
    const start = seconds(scheduling.start);
    function onclick(event) {
      if (event.ctrlKey || event.metaKey) return;
      event.preventDefault();
      set({ id });
      chosen.focus();
    }
    return h(
      "a.entry",
      { href: link("schedulings", { id }), "data-key": id, "aria-current": isChosen || null, onclick },
      h(".date", { "aria-hidden": true }, h("small", month(start)), h("b", date(start))),
      h(
        ".about",
        h(".titled", h("strong", nameOf(scheduling)), riskBadge(scheduling) || stateBadge(scheduling)),
        h("p", periodOf(scheduling)),
        h("p.muted", summary(scheduling)),
      ),
    );
  }

  const filters = h(
    ".toolbar",
    segments("Show", TABS, shown.show, (show) => (set({ show, id: "" }), refresh())),
    input({
      type: "search",
      placeholder: "Filter",
      "aria-label": "Filter",
      value: shown.q,
      oninput: ({ target }) => set({ q: target.value }),
    }),
    me.role === "admin" &&
      me.authenticated &&
      checkbox("All projects", {
        checked: Boolean(shown.everyone),
        onchange: ({ target }) => set({ everyone: target.checked ? "1" : "" }),
      }),
  );
  const split = h(
    ".split",
    h("section.card.listing", { "aria-label": "Schedulings" }, filters, list),
    chosen,
  );
  chosen.hidden = true;
  return [
    heading(
      "My bookings",
      [`What the project ${me.project} has booked through ${me.peer_id}. `, left],
      button("Subscribe to the calendar", () => subscribe(me), { symbol: "calendar" }),
      h("a.button.primary", { href: link("book") }, icon("plus"), "New booking"),
    ),
    split,
  ];
}

const missing = (id) => (problem) =>
  [400, 404].includes(problem.status) ? { missing: id } : Promise.reject(problem);

const resourcesOf = ({ bookings }) => [...new Set(bookings.map((each) => each.resource))].join(", ");

function textOf(scheduling) {
  const { name, scheduling_id: id, user, metadata = {} } = scheduling;
  const entries = Object.entries(metadata).map((entry) => entry.join("="));
  return [name, id, user, resourcesOf(scheduling), ...entries].join(" ").toLowerCase();
}

function summary(scheduling) {
  const { bookings, occurrences } = scheduling;
  const isOneStep = new Set(bookings.map((each) => `${each.step} ${each.resource}`)).size === 1;
  const what = occurrences
    ? count(occurrences.length, "occurrence")
    : bookings.length === 1
      ? amounts(bookings[0].demand)
      : count(bookings.length, isOneStep ? "node" : "booking");
  return bookings.length ? `${resourcesOf(scheduling)} · ${what}` : "Nothing ran";
}

function nothing({ q, show }) {
  if (q) return state("Nothing matches", "Try other words, or clear the filter.");
  if (show)
    return state("Nothing has ended", `Schedulings of the last ${PAST_DAYS} days appear here when they end.`);
  return state(
    "Nothing is booked",
    "Find a time that fits, and it appears here.",
    h("a.button", { href: link("book") }, "Book something"),
  );
}
