// What is left of a quota's budgets.

import { amount, money, share } from "./amounts.js";
import { meter } from "./controls.js";
import { h } from "./dom.js";
import { format, now, seconds } from "./time.js";

const PERIODS = { total: "in total", month: "this month", year: "this year" };
const PERIOD_NAMES = {
  month: format({ month: "short", timeZone: "UTC" }),
  year: format({ year: "numeric", timeZone: "UTC" }),
};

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

/** The period that a quota's figures are for. */
export function spanOf({ period, period_ends: ends }) {
  if (!ends) return { from: 0, to: Infinity };
  const date = new Date(ends);
  return {
    from: date.setUTCMonth(date.getUTCMonth() - (period === "year" ? 12 : 1)) / 1000,
    to: seconds(ends),
  };
}

/** "in Jan", if that period has not begun. */
export function laterPeriodOf(quota) {
  const { from } = spanOf(quota);
  return from > now() ? `in ${PERIOD_NAMES[quota.period](from)}` : null;
}

const periodOf = (quota) => laterPeriodOf(quota) ?? PERIODS[quota.period ?? "total"];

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
