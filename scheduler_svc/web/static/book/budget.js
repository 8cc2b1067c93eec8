// The budgets that bind a request, and what it would leave of them.

import { amount, money } from "../base/amounts.js";
import { all } from "../base/api.js";
import { laterPeriodOf, spanOf } from "../base/budgets.js";
import { HOUR, iso, now, seconds, timed } from "../base/time.js";
import { covers } from "./request.js";

const PLACES = 6;

// Budgets renew by the calendar of UTC.
const monthOf = (time) => iso(time).slice(0, 7);

/** Sums are reckoned in whole millionths, so that they stay exact. */
function millionths(text = "0") {
  const [whole, fraction = ""] = text.split(".");
  return BigInt(whole + fraction.padEnd(PLACES, "0").slice(0, PLACES));
}

function decimal(sum) {
  const digits = String(sum).padStart(PLACES + 1, "0");
  return `${digits.slice(0, -PLACES)}.${digits.slice(-PLACES)}`;
}

/** Returns a function that gives the caller's budgets for now, or for any of these `times`. */
export async function budgetsFor(me, times) {
  const present = await ownBudgets(me);
  const later = times.filter((time) => present.some(({ period_ends: ends }) => time >= seconds(ends)));
  const months = new Map();
  for (const [month, [time]] of Map.groupBy(later, monthOf))
    months.set(month, await ownBudgets(me, iso(time)));
  return (time = now()) => months.get(monthOf(time)) ?? present;
}

/**
 * Each has the `pattern` of its resources. A default, such as `project:*`, has the patterns of those that it
 * `spares`, as the project has a quota of its own on them.
 */
async function ownBudgets({ peer_id: home }, at) {
  const quotas = await all("v1/quotas", { own: true, at });
  const patternOf = ({ resource = "*" }) => (resource.includes("/") ? resource : `${home}/${resource}`);
  const overrides = (own, { subject }) =>
    subject.endsWith(":*") && own.subject !== subject && own.subject.startsWith(subject.slice(0, -1));
  return quotas
    .filter((each) => each.max_hours || each.max_spend)
    .map((quota) => ({
      ...quota,
      resource: patternOf(quota).replace(/\/\*$/, "").replace(/^\*$/, "any site"),
      pattern: patternOf(quota),
      spares: quotas.filter((own) => overrides(own, quota)).map(patternOf),
    }));
}

/**
 * The least that these bookings leave of a budget, as in "480.10 EUR left in Jan": in money if there is one, or
 * else in hours. They replace the `held` ones.
 */
export function leftAfter(budgets, bookings, held = []) {
  const [sums, hours] = [[], []];
  for (const budget of budgets) {
    const { left_to_spend = {}, hours_left = {} } = budget;
    const [taken, freed] = [sharesOf(bookings, budget), sharesOf(held, budget)];
    const left = `left ${laterPeriodOf(budget) ?? ""}`.trim();
    // Of a price that is charged once or by the day, the service may put another part in this period.
    const about = [...taken, ...freed].some(({ share }) => share < 1) ? "about " : "";
    for (const [currency, before] of Object.entries(left_to_spend)) {
      const costOf = ({ price, share }) =>
        (millionths(price?.[currency]) * millionths(share.toFixed(PLACES))) / millionths("1");
      const cost = (some) => some.reduce((sum, each) => sum + costOf(each), 0n);
      const rest = millionths(before) + cost(freed) - cost(taken);
      if (cost(taken))
        sums.push({ rest, text: `${about}${money(decimal(rest < 0 ? 0n : rest))} ${currency} ${left}` });
    }
    for (const [name, before] of Object.entries(hours_left)) {
      const use = (some) => some.reduce((sum, each) => sum + (each.demand[name] ?? 0) * each.hours, 0);
      const rest = before + use(freed) - use(taken);
      if (use(taken)) hours.push({ rest, text: `${amount(name, Math.max(0, rest))}-hours ${left}` });
    }
  }
  return (sums.length ? sums : hours).sort((a, b) => (a.rest < b.rest ? -1 : 1))[0]?.text;
}

/** The bookings that count against a budget, each with its `hours` in the period, and their `share` of its length. */
function sharesOf(bookings, budget) {
  const { from, to } = spanOf(budget);
  const counts = (resource) =>
    covers(budget.pattern, resource) && !budget.spares.some((each) => covers(each, resource));
  return bookings
    .map(timed)
    .filter(({ resource, start, end }) => counts(resource) && start < to && end > from)
    .map(({ start, end, ...booking }) => {
      const within = Math.min(end, to) - Math.max(start, from);
      return { ...booking, hours: within / HOUR, share: within === end - start ? 1 : within / (end - start) };
    });
}
