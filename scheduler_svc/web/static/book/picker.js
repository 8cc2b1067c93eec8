// Picking a time as for a meeting: a week of days, and the times of one of them, each with its price.

import { parameters, remember } from "../base/address.js";
import { count, price } from "../base/amounts.js";
import { budgetsLeft } from "../base/budgets.js";
import { button, iconButton, notice } from "../base/controls.js";
import { h, loading, percent, refill, state } from "../base/dom.js";
import { poll } from "../base/poll.js";
import { distinct } from "../base/ranges.js";
import {
  DAY,
  MINUTE,
  ZONE,
  clock,
  day,
  format,
  midnight,
  moment,
  now,
  readTime,
  seconds,
  toDate,
  toInput,
} from "../base/time.js";
import { plain } from "../base/wording.js";
import { budgetsFor, leftAfter } from "./budget.js";
import { waysForward } from "./offers.js";
import { covers, mistakeOf, workflowOf } from "./request.js";
import { causesOf, fitting, isUnpriced } from "./result.js";
import { WEEK, quotesOf, weekOf } from "./slots.js";

const EVERY_MS = 5000;
const MOST_CAUSES = 3;
const PARTS = ["Night", "Morning", "Afternoon", "Evening"];
const NOTHING = {
  never_fits: "This never fits",
  over_quota: "This is over a quota",
  unknown: "A site is not known",
};

const weekday = format({ weekday: "short" });
const date = format({ day: "numeric" });
const fullDay = format({ weekday: "long", day: "numeric", month: "long" });

/** Returns `{element, update}`. Call `update` when the request or the card has changed. */
export function picker({ me, signal, workflows }, request, card, change) {
  const title = h("h2");
  const days = h(".days", { role: "group", "aria-label": "Days" });
  const times = h("fieldset.times", { "aria-label": "Times" }, loading("the times that fit"));
  const footer = h("footer");
  const earlier = iconButton("left", "Previous week", () => turnTo(midnight(firstDay(), -WEEK)));
  const later = iconButton("right", "Next week", () => turnTo(midnight(firstDay(), WEEK)));
  const header = h(
    "header",
    h(".joined", earlier, later),
    title,
    h("small", `Times in ${ZONE.replaceAll("_", " ")}`),
  );
  let chosen = readTime(`${parameters().day}T00:00`) ?? (request.start ? midnight(request.start) : null);
  let weekOfDay = chosen ?? 0; // any time in the week that is shown
  let asked = { start: request.start }; // what the times are for, or are being loaded for
  let loaded = {};

  const held = () => (card.scheduling?.state === "held" ? card.scheduling : null);
  const needKey = () => JSON.stringify([{ ...request, start: null, name: null, skip: null }, firstDay()]);
  const onProblem = (problem) => problem.status && showInstead("The times cannot be listed", problem.message);
  const refresh = poll({ signal, everyMs: EVERY_MS, onProblem }, load);

  /** Weeks count from today. */
  function firstDay() {
    const daysOn = Math.round((midnight(weekOfDay) - midnight(now())) / DAY);
    return midnight(now(), Math.max(0, Math.floor(daysOn / WEEK) * WEEK));
  }

  /** The footer shows the budget as of noon on the chosen day, or else on the week's first day. */
  const noonOf = (shown) => Math.max(now(), (shown?.from ?? firstDay()) + DAY / 2);

  function choose(time, dayToChoose) {
    [weekOfDay, chosen] = [time, dayToChoose];
    remember({ day: toInput(chosen ?? firstDay()).slice(0, 10) });
  }

  function turnTo(time, dayToChoose = null) {
    choose(time, dayToChoose);
    update();
  }

  function update() {
    if (request.start && request.start !== asked.start && midnight(request.start) !== loaded.shown?.from)
      choose(request.start, midnight(request.start));
    const key = JSON.stringify([needKey(), chosen]);
    const version = [key, card.scheduling?.state, card.scheduling?.revision].join();
    const former = asked;
    asked = { key, version, start: request.start };
    if (former.key !== key) times.disabled = true; // they would hold something else than they say
    if (former.version !== version) refresh();
    title.textContent = `${day(firstDay())} – ${day(midnight(firstDay(), WEEK - 1))}`;
    earlier.ariaDisabled = firstDay() <= now();
    if (!times.disabled && loaded.week) draw();
  }

  async function load() {
    const [{ version }, need, hold] = [asked, { ...request }, held()];
    if (mistakeOf(need, workflows)) return showInstead("Nothing to look for yet", "Complete the form first.");
    if (need.repeat === "cron")
      return showInstead(
        "The cron line sets the times",
        "They are listed below, and the card above holds them all.",
      );
    const week = await weekOf(need, workflows, firstDay(), hold?.scheduling_id);
    if (version !== asked.version) return;
    const open = week.days.filter((each) => each.starts.length);
    const shown = week.days.find((each) => each.from === chosen) ?? open[0];
    const budgetsAt = await budgetsFor(me, [noonOf(shown), ...(shown?.starts ?? [])]);
    // Quotes take a check each, so they are kept for a minute, unless the starts change.
    const basis = JSON.stringify([version, shown?.starts, week.status, Math.floor(now() / MINUTE)]);
    const isFresh = () => version === asked.version && !signal.aborted;
    // If the request already fits in a later week, offer only changes that make it fit in this one.
    const fitsLater = !need.finishBy && Boolean(week.earliest_start ?? week.items.length);
    const { quotes, ways } =
      basis === loaded.basis
        ? loaded
        : {
            quotes: await quotesOf(need, workflows, shown?.starts ?? [], hold?.scheduling_id),
            ways: open.length
              ? null
              : await waysForward({ ...need, start: null }, workflows, isFresh, fitsLater && firstDay()),
          };
    if (!isFresh()) return;
    loaded = { basis, week, shown, quotes, ways, budgetsAt, hold };
    times.disabled = false;
    draw();
  }

  function showInstead(heading, advice) {
    loaded = {};
    days.hidden = footer.hidden = true;
    times.disabled = false;
    refill(times, [heading, advice], () => state(heading, advice));
  }

  function draw() {
    const { week, shown, quotes, ways, budgetsAt, hold } = loaded;
    const picked = card.scheduling?.bookings.length ? seconds(card.scheduling.start) : request.start;
    const isOpen = request.source === "amount" && request.on.includes("*");
    const isPriced = quotes.some(({ result }) => result.price);
    const offers = quotes.map(({ start, result }) => ({
      ...offerOf(start, result, isOpen),
      cost: result.warnings?.some(isUnpriced)
        ? "Price unknown"
        : (result.price && price(result.price) + (result.occurrences ? " in all" : "")) ||
          (isPriced && result.bookings && "No charge"),
      left: result.bookings && leftAfter(budgetsAt(start), result.bookings, hold?.bookings),
      picked: start === picked,
    }));
    const resources = workflowOf(request, workflows).steps.map((step) => step.resource);
    const binding = budgetsAt(noonOf(shown)).filter(({ pattern }) =>
      resources.some((name) => covers(pattern, name) || covers(name, pattern) || name.includes("*")),
    );
    const notes = ways ? [] : (week.warnings ?? []).map(plain);
    if (shown?.unlisted) notes.push("There are too many gaps to list. The timeline has the later ones.");
    days.hidden = footer.hidden = false;
    const cells = week.days.map((each) => dayCell(each, each === shown));
    refill(days, cells, () => cells.map((cell) => dayButton(cell, () => turnTo(cell.from, cell.from))));
    refill(times, [offers, shown?.from, ways && [ways, week.warnings, week.earliest_start], notes], () => [
      ways ? nothingFits(week, ways) : timeList(shown.from, offers, holdAt),
      notes.map((line) => notice("warn", line)),
    ]);
    refill(footer, budgetsLeft(binding, me.peer_id), (text) => text && h("p", h("b", "Your budget: "), text));
  }

  /** Of a series, the times that fit are held, as its button says. */
  function holdAt(start, isPartial) {
    if (card.busy) return;
    change({ start, skip: request.skip || isPartial });
    return card.hold();
  }

  /** The deadline in a warning about a busy week may be the week's own end, so those warnings are not shown. */
  function nothingFits({ status, warnings, earliest_start: text, items }, ways) {
    const earliest = text ?? items[0]?.start;
    const isBusy = !Object.hasOwn(NOTHING, status);
    const first = earliest && seconds(earliest) >= midnight(firstDay(), WEEK) && seconds(earliest);
    const deadline = request.finishBy && `No start in these days finishes by ${moment(request.finishBy)}.`;
    const why = isBusy
      ? [
          deadline || "Other bookings or a quota are in the way.",
          earliest && `It first fits ${moment(seconds(earliest))}.`,
        ]
      : [
          ...causesOf({ status, warnings }).slice(0, MOST_CAUSES).map(plain),
          !ways.length && !first && "Nothing smaller fits either, so ask the site’s admin.",
        ];
    return state(
      isBusy ? "Nothing fits in these days" : NOTHING[status],
      why.filter(Boolean).map((line) => line.replace(/\.?$/, ". ")),
      h(
        ".actions",
        first && !deadline && button(`Go to ${day(first)}`, () => turnTo(first), { kind: "primary" }),
        firstDay() > now() && button("Back to this week", () => turnTo(now())),
        ways.map(({ label, changes }) => button(label, () => change(changes))),
      ),
    );
  }

  return {
    element: h("section.card.picker", { "aria-label": "Times that fit" }, header, days, times, footer),
    update,
  };
}

/** The bar has the day's stretches of starts, rounded so that the passing seconds do not redraw it. */
function dayCell({ from, to, starts, stretches, unlisted }, isShown) {
  const place = (time) => Math.round(((time - from) / (to - from)) * 100) / 100;
  const summary = starts.length ? count(starts.length, "time") : unlisted ? "Not listed" : "None";
  return {
    from,
    summary,
    isShown,
    isOpen: starts.length > 0,
    bars: stretches.map((each) => each.map(place)),
  };
}

function dayButton({ from, summary, isShown, isOpen, bars }, onclick) {
  const bar = ([left, right]) => h("i", { style: { left: percent(left), width: percent(right - left) } });
  const attributes = { type: "button", "aria-pressed": isShown, "data-key": from, onclick };
  return h(
    `button.day.${isOpen ? "" : "full"}`,
    attributes,
    h("small", from <= now() ? "Today" : weekday(from)),
    h("b", date(from)),
    h("span.stretches", bars.map(bar)),
    h("small.summary", summary),
  );
}

function offerOf(start, result, namesPlace) {
  const { occurrences, bookings = [], status } = result;
  const end = seconds((occurrences?.[0] ?? result).end);
  const until = end === Infinity ? "" : end - start < DAY ? clock(end) : laterDay(start, end);
  const fit = occurrences && fitting(occurrences).length;
  const isPartial = fit < occurrences?.length;
  const refusal =
    status === "over_quota" ? "Over quota" : status !== "available" && !occurrences && "Just taken";
  return {
    start,
    until,
    place: namesPlace && distinct(bookings.map((each) => each.resource)).join(", "),
    isPartial,
    doubt: refusal || (isPartial && `${fit} of ${occurrences.length} fit`),
  };
}

const laterDay = (start, end) => `${end - start < (WEEK - 1) * DAY ? weekday(end) : day(end)} ${clock(end)}`;

function timeList(from, offers, onPick) {
  if (!offers.length) return state(`Nothing fits on ${fullDay(from)}`, "Choose a day that has times.");
  const time = ({ start, until, cost, place, doubt, isPartial, left, picked }) =>
    button(
      [
        h("span", h("b", clock(start)), until && ` – ${until}`),
        place && h("small", ` ${place}`),
        cost && h("span.cost", ` ${cost}`),
        left && h("small", ` ${left}`),
        doubt && h("small.doubt", ` ${doubt}`),
      ],
      () => onPick(start, isPartial),
      { kind: "time", "aria-pressed": picked, "data-key": start },
    );
  const parts = Map.groupBy(offers, ({ start }) => PARTS[Math.floor(toDate(start).getHours() / 6)]);
  return [
    h("h3", fullDay(from)),
    [...parts].map(([name, each]) => h(".part", h("p.muted", name), h("div", each.map(time)))),
  ];
}
