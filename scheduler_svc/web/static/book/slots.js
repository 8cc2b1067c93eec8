// The starts at which a request fits: asked of the service a week at a time, and cut into times to click.

import { call, withQuery } from "../base/api.js";
import { DAY, HOUR, MINUTE, iso, midnight, now, readLength, seconds, toDate } from "../base/time.js";
import { look, pathOf } from "./hold.js";
import { checkOf, filled, lengthField, workflowOf } from "./request.js";

export const WEEK = 7; // days
const MOST_SLOTS = 300; // of one week
const SOON_S = 5 * MINUTE;

/** Slots are for one window, so those of a series are for its first time. */
export function askSlots(request, workflows, more, limit) {
  const question = checkOf({ ...request, start: null, repeat: "" }, workflows);
  return call("POST", withQuery(pathOf(question, "slots"), { limit }), { ...question.request, ...more });
}

/** No less than the request takes, or Infinity if it has no end. A day is allowed for transfers between steps. */
function longestOf(request, workflows) {
  const total = (steps) => steps.reduce((sum, step) => sum + (step.duration_s ?? Infinity), DAY);
  return readLength(request[lengthField(request)]) ?? total(workflowOf(request, workflows).steps);
}

/**
 * The service's reply for the week from `first`, with its `days`. Each has its `starts`, and the `stretches` that
 * they are taken from. A day that lies past the end of a list that was cut off is `unlisted`.
 */
export async function weekOf(request, workflows, first, heldId) {
  const longest = longestOf(request, workflows);
  const until = Math.min(request.finishBy ?? Infinity, midnight(first, WEEK) + longest);
  const bounds = {
    start: first > now() ? iso(first) : undefined,
    finish_by: until < Infinity ? iso(until) : undefined,
    scheduling_id: heldId,
  };
  const reply = until > first ? await askSlots(request, workflows, bounds, MOST_SLOTS) : { items: [] };
  const slots = reply.items.map((each) => [seconds(each.start), seconds(each.latest_start)]);
  const step = longest < 2 * HOUR ? 30 * MINUTE : HOUR;
  const days = Array.from({ length: WEEK }, (_, at) => {
    const [from, to] = [midnight(first, at), midnight(first, at + 1)];
    const isOff = request.repeat === "weekdays" && [0, 6].includes(toDate(from).getDay());
    const stretches = slots
      .map(([start, latest]) => [Math.max(start, from), Math.min(latest, to - 1)])
      .filter(([start, latest]) => start <= latest && !isOff);
    const starts = stretches
      .flatMap((stretch) => startsIn(stretch, from, step))
      .filter((start) => !request.repeat || start % MINUTE === 0); // a cron line has no seconds
    return { from, to, stretches, starts, unlisted: Boolean(reply.next) && Number(reply.next) < to };
  });
  return { ...reply, days };
}

/** Its first start, rounded up if there is room, and then each whole `step` of the day. */
function startsIn([start, latest], dayStart, step) {
  const roundUp = (time, grain) => dayStart + Math.ceil((time - dayStart) / grain) * grain;
  const grains = start < now() + SOON_S ? [SOON_S, MINUTE] : [MINUTE]; // the soonest start moves with the clock
  const starts = [grains.map((grain) => roundUp(start, grain)).find((time) => time <= latest) ?? start];
  for (let time = roundUp(starts[0] + 1, step); time <= latest; time += step) starts.push(time);
  return starts;
}

/** What a check says of each start, or of a series from there with the times that fit, as `{start, result}`. */
export async function quotesOf(request, workflows, starts, heldId) {
  const quote = async (start) => ({
    start,
    result: await look(checkOf({ ...request, start, skip: true }, workflows), { scheduling_id: heldId }),
  });
  const { source, repeat, on, demand } = request;
  // One amount on one resource has the same price at any time, so one check does for all.
  const isFixed = source === "amount" && !repeat && !on.includes("*") && filled(demand).length > 0;
  const first = isFixed && starts.length > 0 && (await quote(starts[0]));
  if (first.result?.status === "available") return starts.map((start) => movedTo(start, first));
  return Promise.all(starts.map(quote));
}

function movedTo(start, quote) {
  const later = (text) => iso(seconds(text) + start - quote.start);
  const moved = (each) => ({ ...each, start: later(each.start), end: later(each.end) });
  return { start, result: { ...moved(quote.result), bookings: quote.result.bookings.map(moved) } };
}
