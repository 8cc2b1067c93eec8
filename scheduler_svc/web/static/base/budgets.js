// What is left of a quota's budgets.

import { amount, money, share } from "./amounts.js";
import { meter } from "./controls.js";
import { h } from "./dom.js";

const PERIODS = { total: "in total", month: "this month", year: "this year" };

/** `{most, left, limit, rest}` of each: two numbers, and the same in words. */
const budgetsOf = ({ max_hours = {}, hours_left, max_spend = {}, left_to_spend }) => [
  ...Object.entries(max_hours).map(([name, most]) => ({
    most,
    left: hours_left[name],
    limit: `${amount(name, most)}-hours`,
    rest: `${share(name, hours_left[name], most)}-hours`,
  })),
  ...Object.entries(max_spend).map(([currency, most]) => ({
    most,
    left: left_to_spend[currency],
    limit: `${money(most)} ${currency}`,
    rest: `${money(left_to_spend[currency])} of ${money(most)} ${currency}`,
  })),
];

const periodOf = (quota) => PERIODS[quota.period ?? "total"];

/** For an admin. A default has no meter, as the use of each subject is counted apart. */
export const budgetMeters = (quota) =>
  budgetsOf(quota).map(({ most, left, limit, rest }) =>
    quota.subject.endsWith(":*")
      ? h("p", `${limit} each, ${periodOf(quota)}`)
      : meter(most - left, most, `${rest} left ${periodOf(quota)}`),
  );

/** For one whom these quotas bind. */
export const budgetsLeft = (quotas, home) =>
  quotas
    .flatMap((quota) =>
      budgetsOf(quota).map(({ rest }) => `${rest} left ${periodOf(quota)} on ${quota.resource ?? home}.`),
    )
    .join(" ");
