// The budgets that bind a request, and what it would leave of them.

import { amount } from "../base/amounts.js";
import { all } from "../base/api.js";
import { HOUR, seconds } from "../base/time.js";
import { covers } from "./request.js";

const PLACES = 6;

/** Sums are reckoned in whole millionths, so that they stay exact. */
function millionths(text = "0") {
  const [whole, fraction = ""] = text.split(".");
  return BigInt(whole + fraction.padEnd(PLACES, "0").slice(0, PLACES));
}

function decimal(sum) {
  const digits = String(sum).padStart(PLACES + 1, "0");
  return `${digits.slice(0, -PLACES)}.${digits.slice(-PLACES).replace(/0{1,4}$/, "")}`;
}

/**
 * The caller's quotas that have budgets, each with the `pattern` of its resources. An admin is given everybody's,
 * so those of others are left out, and so are the defaults that one of the caller's own replaces.
 */
export async function ownBudgets({ peer_id: home, project, user }) {
  const quotas = await all("v1/quotas");
  const own = { "project:*": `project:${project}`, "user:*": user && `user:${user}` };
  const isReplaced = ({ subject, resource }) =>
    quotas.some((each) => each.subject === own[subject] && each.resource === resource);
  return quotas
    .filter((each) => Object.values(own).includes(each.subject) || (own[each.subject] && !isReplaced(each)))
    .filter((each) => each.max_hours || each.max_spend)
    .map(({ resource = "*", ...quota }) => {
      const pattern = resource.includes("/") ? resource : `${home}/${resource}`;
      return { ...quota, resource: pattern.replace(/\/\*$/, "").replace(/^\*$/, "any site"), pattern };
    });
}

/**
 * The least that these bookings leave of a budget, as in "480.10 EUR left": in money if there is one, or else in
 * hours. They replace the `held` ones. What is left is known only for the present period, so a later one gets nothing.
 */
export function leftAfter(budgets, bookings, held = []) {
  const [money, hours] = [[], []];
  for (const { pattern, period_ends: ends, left_to_spend = {}, hours_left = {} } of budgets) {
    const under = (some) => some.filter((each) => covers(pattern, each.resource));
    const [taken, freed] = [
      under(bookings),
      under(held).filter((each) => seconds(each.start) < seconds(ends)),
    ];
    if (!taken.length) continue;
    if ([...taken, ...freed].some((each) => seconds(each.end) > seconds(ends))) return null;
    for (const [currency, left] of Object.entries(left_to_spend)) {
      const cost = (some) => some.reduce((sum, each) => sum + millionths(each.price?.[currency]), 0n);
      const rest = millionths(left) + cost(freed) - cost(taken);
      if (cost(taken)) money.push({ rest, text: `${decimal(rest < 0 ? 0n : rest)} ${currency}` });
    }
    for (const [name, left] of Object.entries(hours_left)) {
      const hoursOf = ({ demand, start, end }) =>
        ((demand[name] ?? 0) * (seconds(end) - seconds(start))) / HOUR;
      const use = (some) => some.reduce((sum, each) => sum + hoursOf(each), 0);
      const rest = left + use(freed) - use(taken);
      if (use(taken)) hours.push({ rest, text: `${amount(name, Math.max(0, rest))}-hours` });
    }
  }
  const [least] = (money.length ? money : hours).sort((a, b) => (a.rest < b.rest ? -1 : 1));
  return least && `${least.text} left`;
}
