// The My bookings view: a list that the service filters, orders and pages, and the chosen one beside it.

import { link, parameters, remember, step } from "../base/address.js";
import { all, get } from "../base/api.js";
import { budgetsLeft } from "../base/budgets.js";
import { button, checkbox, heading, input, notice, segments, select } from "../base/controls.js";
import { fill, h, loading, refill, state } from "../base/dom.js";
import { icon } from "../base/icons.js";
import { poll } from "../base/poll.js";
import { subscribe } from "./calendar.js";
import { detail, mayCheckIn } from "./detail.js";
import { entry, nothing } from "./list.js";
import { comingOf, isRunning, pathOf } from "./standing.js";

const PAGE = 50;
const EVERY_MS = 3000;
const TYPING_MS = 200;
const TABS = [
  ["", "Current"],
  ["ended", "Ended"],
];
const ORDERS = [
  ["", "Soonest"],
  ["newest", "Newest"],
];

let lastOpened; // whose entry gets the focus after Back

export function schedulingsView({ me, signal }) {
  const shown = { show: "", id: "", q: "", order: "", everyone: "", pages: "", ...parameters() };
  const list = h(".entries", loading("bookings"));
  const trouble = h("div", { role: "status" });
  const chosen = h("article.card.detail", { tabindex: -1, "aria-label": "Chosen booking" });
  const left = h("span.budget");
  const seesAll = me.role === "admin" && me.authenticated;
  let found; // `{items, more}`
  let loadedId; // of the scheduling that `chosen` shows
  let opened = new AbortController();
  let typing;

  const chosenId = () => shown.id || found?.items[0]?.scheduling_id;

  const wanted = () => ({
    summary: true,
    live: !shown.show,
    order: shown.show || shown.order ? "newest" : "soonest",
    q: shown.q,
    project: shown.everyone && seesAll ? null : me.project,
    limit: PAGE,
  });

  // A refusal replaces the list. After any other failure, what was loaded stays, and is marked.
  function onProblem({ status, message }) {
    if (found && status !== 400) return fill(trouble, notice("warn", "This list may be out of date."));
    refill(list, message, () => state("They cannot be listed", `${message}.`));
  }

  const refreshList = poll({ signal, everyMs: EVERY_MS, onProblem }, async () => {
    const [query, before] = [wanted(), chosenId()];
    const pages = await firstPages(query, Number(shown.pages) || 1);
    if (JSON.stringify(query) !== JSON.stringify(wanted())) return;
    found = pages;
    fill(trouble);
    showList();
    if (before !== chosenId()) showChosen();
    if (!shown.id && lastOpened) list.querySelector(`[data-key="${CSS.escape(lastOpened)}"]`)?.focus();
    if (!shown.id) lastOpened = null;
  });

  const refreshChosen = poll({ signal, everyMs: EVERY_MS }, async () => {
    const id = chosenId();
    if (!id) return;
    const [one, problem] = await get(pathOf({ scheduling_id: id })).then(
      (each) => [each],
      (why) => [null, why],
    );
    if (id !== chosenId()) return;
    if (one) {
      loadedId = id;
      refill(chosen, [one, comingOf(one).map(isRunning), mayCheckIn(one)], () => [back, open(one)]);
    } else if ([400, 404].includes(problem.status))
      say("No such booking", "It may be another project’s. Choose one from the list.");
    else if (id !== loadedId) say("It cannot be loaded", `${problem.message}. This page keeps trying.`);
  });

  const say = (...words) => refill(chosen, words, () => [back, state(...words)]);

  const refreshBudgets = poll({ signal, everyMs: 10 * EVERY_MS }, async () => {
    const own = [`project:${me.project}`, `user:${me.user}`]; // an admin is given everybody's quotas
    const quotas = (await all("v1/quotas")).filter(
      (each) => me.role !== "admin" || own.includes(each.subject),
    );
    left.textContent = budgetsLeft(quotas, me.peer_id);
  });

  function showList() {
    const { items, more } = found;
    const namesProject = !wanted().project;
    const show = shown.show ? "" : "ended";
    const otherTab = () => (tabs.choose(show), filter({ show }));
    const showMore = () => filter({ pages: (Number(shown.pages) || 1) + 1, id: shown.id });
    refill(list, [found, items.map(isRunning), chosenId(), wanted()], () => [
      items.map((each) => entry(each, { isChosen: each.scheduling_id === chosenId(), namesProject, choose })),
      !items.length && nothing(shown, more, otherTab),
      more &&
        h(
          ".more",
          items.length > 0 && h("p.muted", `These are the first ${items.length}.`),
          button("Show more", showMore),
        ),
    ]);
  }

  function showChosen() {
    split.classList.toggle("opened", Boolean(shown.id));
    chosen.hidden = !chosenId();
    if (loadedId !== chosenId()) {
      loadedId = null;
      refill(chosen, null, () => [back, loading("the booking")]);
    }
    refreshChosen();
  }

  function open(scheduling) {
    opened.abort();
    opened = new AbortController();
    return detail(scheduling, { me, signal: AbortSignal.any([signal, opened.signal]) }, () => {
      remember({ id: (shown.id = scheduling.scheduling_id) });
      showChosen();
      refreshList();
      refreshBudgets();
    });
  }

  /** Each choice is a step in the history, so that Back returns to the list. */
  function choose(id) {
    const last = shown.id;
    if (id !== last) step({ id: (shown.id = id) });
    if (found) showList();
    showChosen();
    lastOpened = id || null;
    (id ? chosen : list.querySelector(`[data-key="${CSS.escape(last)}"]`))?.focus();
  }

  function filter(changes, afterMs = 0) {
    remember(Object.assign(shown, { pages: "", id: "" }, changes));
    order.hidden = Boolean(shown.show);
    showChosen();
    clearTimeout(typing);
    typing = setTimeout(refreshList, afterMs);
  }

  const back = button("All bookings", () => choose(""), { kind: "back", symbol: "left" });
  const tabs = segments("Show", TABS, shown.show, (show) => filter({ show }));
  const order = select(ORDERS, {
    "aria-label": "Order",
    value: shown.order && "newest",
    hidden: Boolean(shown.show),
    onchange: () => filter({ order: order.value }),
  });
  const filters = h(
    ".toolbar",
    tabs,
    order,
    seesAll &&
      checkbox("All projects", {
        checked: Boolean(shown.everyone),
        onchange: ({ target }) => filter({ everyone: target.checked ? "1" : "" }),
      }),
    input({
      type: "search",
      placeholder: "Search titles, users, resources, reasons",
      "aria-label": "Search",
      maxlength: 1024,
      value: shown.q,
      oninput: ({ target }) => filter({ q: target.value }, TYPING_MS),
    }),
  );
  const split = h(
    ".split",
    h("section.card.listing", { "aria-label": "Bookings" }, filters, trouble, list),
    chosen,
  );
  lastOpened = shown.id || lastOpened;
  showChosen();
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

/** Pages are counted, and not items, since a page of a search may be empty and yet not the last. */
async function firstPages(query, most) {
  const items = [];
  let cursor;
  do {
    const page = await get("v1/schedulings", { ...query, cursor });
    items.push(...page.items);
    cursor = page.next;
  } while (cursor && --most > 0);
  return { items, more: Boolean(cursor) };
}
