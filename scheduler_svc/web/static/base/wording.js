// The service writes for programmers: times in UTC, seconds, and the names of fields. This puts it for people.

import { exactMoment, length, seconds } from "./time.js";

const FIELDS = {
  buffer_s: "the buffer",
  capacity: "the capacity",
  checkin_within_s: "the time to check in",
  copies: "the number of copies",
  count: "the number of times",
  cron: "the rule for repeating",
  demand: "the amount",
  duration_s: "the length",
  end: "the end",
  finish_by: "the deadline",
  id: "the id",
  max_advance_s: "the limit on booking ahead",
  max_duration_s: "the longest length",
  max_hours: "the budget of hours",
  max_price: "the highest price",
  max_spend: "the budget",
  max_wait_s: "the longest wait",
  name: "the name",
  nodes: "the number of nodes",
  priority: "the priority",
  start: "the start",
  until: "the last day",
  when_possible: "waiting",
  where: "the choice of labels",
};
const KINDS = { int: "a whole number", float: "a number", str: "text", array: "a list", object: "a map" };
const BOUNDS = { "<=": "at most", ">=": "at least", "<": "below", ">": "above" };

const UTC_TIME = /\b\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ/g;
const SECONDS = /(?<= )(\d{2,}) s\b/g;
const BOUND = /: Expected `(\w+)` (of length )?([<>]=?) (-?[\d.]+)/;
const WRONG_KIND = /: Expected `(\w+)[^`]*`, got `[^`]*`/;
const QUOTED = /`([^`]+)`/g;

/** `workflow.steps[0].demand.gpu` is "the amount (gpu)": the last field that has a name here, and what follows it. */
function named(path) {
  const parts = /^[\w.[\]]+$/.test(path) ? path.split(/\W+/).filter((part) => /\D/.test(part)) : [];
  const known = parts.findLastIndex((part) => Object.hasOwn(FIELDS, part));
  if (known < 0) return `“${path}”`;
  const rest = parts.slice(known + 1).join(" ");
  return FIELDS[parts[known]] + (rest && ` (${rest})`);
}

function bound(_, kind, ofLength, sign, limit) {
  const unit = kind === "str" ? "characters" : "entries";
  return ofLength ? ` must have ${BOUNDS[sign]} ${limit} ${unit}` : ` must be ${BOUNDS[sign]} ${+limit}`;
}

/** "must be a number", in place of the names of Python's types. */
export const plainKinds = (text) =>
  text.replace(WRONG_KIND, (all, kind) => (Object.hasOwn(KINDS, kind) ? ` must be ${KINDS[kind]}` : all));

/** A problem's detail, a warning or a reason. About a user's file, show the original, which names its fields. */
export const plain = (text = "") =>
  plainKinds(text)
    .replace(BOUND, bound)
    .replace(": A length is in seconds, and at most", " must be at most")
    .replace(UTC_TIME, (time) => exactMoment(seconds(time)))
    .replace(SECONDS, (_, count) => length(count, 4))
    .replace(QUOTED, (_, path, at, all) => {
      const words = named(path);
      return /(^|\. )$/.test(all.slice(0, at)) ? words[0].toUpperCase() + words.slice(1) : words;
    });
