// Times are seconds since 1970 here, and are shown in the viewer's zone.

export const MINUTE = 60;
export const HOUR = 3600;
export const DAY = 86_400;
export const ZONE = Intl.DateTimeFormat().resolvedOptions().timeZone;

const SKEW_NOTICED_S = 5;
const SHORT_PERIOD_S = 10 * MINUTE;
const UNITS = { w: 7 * DAY, d: DAY, h: HOUR, m: MINUTE, s: 1 };
const LENGTH_PART =
  /(\d+(?:[.,]\d+)?)\s*(w(?:eeks?)?|d(?:ays?)?|h(?:ours?|rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?)/g;
let skew = 0;

/** Countdowns and the line for now follow the service's clock, if the viewer's is wrong. */
export function setClock(httpDate) {
  const ahead = (Date.parse(httpDate) - Date.now()) / 1000;
  skew = Math.abs(ahead) > SKEW_NOTICED_S ? ahead : 0;
}

export const now = () => Date.now() / 1000 + skew;

/** An absent time is an open end. */
export const seconds = (text) => (text ? Date.parse(text) / 1000 : Infinity);

/** The same thing, with its `start` and `end` in seconds. */
export const timed = (each) => ({ ...each, start: seconds(each.start), end: seconds(each.end) });

export const toDate = (time) => new Date(time * 1000);

export const iso = (time) => toDate(Math.floor(time)).toISOString().replace(".000", "");

/** A time from an address or an input, or null. */
export function readTime(text) {
  const time = Date.parse(text) / 1000;
  return time > 0 && toDate(time).getFullYear() < 9000 ? time : null;
}

export const toInput = (time) => iso(time - toDate(time).getTimezoneOffset() * MINUTE).slice(0, 16);

export function midnight(time, daysLater = 0) {
  const date = toDate(time);
  return new Date(date.getFullYear(), date.getMonth(), date.getDate() + daysLater) / 1000;
}

/** At the same time of day, even if the clocks change in between. */
export function daysLater(time, days) {
  const date = toDate(time);
  return date.setDate(date.getDate() + days) / 1000;
}

/** To the nearest multiple of `step` on the viewer's clock. */
export function snap(time, step) {
  const offset = toDate(time).getTimezoneOffset() * MINUTE;
  return Math.round((time - offset) / step) * step + offset;
}

export function format(options) {
  const formatter = new Intl.DateTimeFormat("en-GB", options);
  return (time) => formatter.format(toDate(time)).replace(",", "");
}

const near = format({ weekday: "short", day: "numeric", month: "short" });
const far = format({ day: "numeric", month: "short", year: "numeric" });

export const clock = format({ hour: "2-digit", minute: "2-digit", hourCycle: "h23" });

export const day = (time) => (Math.abs(time - now()) < 180 * DAY ? near : far)(time);

export const moment = (time) => `${day(time)}, ${clock(time)}`;

export const secondHand = (time) =>
  time % MINUTE >= 1 ? `:${String(Math.floor(time % MINUTE)).padStart(2, "0")}` : "";

/** With the seconds, if there are any. */
export const exactMoment = (time) => moment(time) + secondHand(time);

/** A short period shows its seconds, or it could read "23:52 – 23:52". */
export function period(start, end) {
  if (end === Infinity) return `${moment(start)}, with no end`;
  const rest = (time) => (end - start < SHORT_PERIOD_S ? secondHand(time) : "");
  const until = midnight(start) === midnight(end) ? clock(end) : moment(end);
  return `${moment(start)}${rest(start)} – ${until}${rest(end)}`;
}

export const periodOf = ({ start, end }) => period(seconds(start), seconds(end));

/** "2 d 3 h", in at most `units` units. */
export function length(total, units = 2) {
  let rest = Math.round(total);
  const counts = Object.entries({ d: DAY, h: HOUR, min: MINUTE, s: 1 }).map(([unit, size]) => {
    const count = Math.floor(rest / size);
    rest -= count * size;
    return count && `${count} ${unit}`;
  });
  const first = counts.findIndex(Boolean);
  return first < 0
    ? "0 s"
    : counts
        .slice(first, first + units)
        .filter(Boolean)
        .join(" ");
}

/** Seconds from "90 min" or "1d 12h", or null. */
export function readLength(text) {
  let total = 0;
  const rest = text.toLowerCase().replace(LENGTH_PART, (_, count, unit) => {
    total += Number(count.replace(",", ".")) * UNITS[unit[0]];
    return "";
  });
  return total > 0 && !rest.trim() ? Math.ceil(total) : null;
}
