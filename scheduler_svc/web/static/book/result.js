// The card's words: what the service says of a request or a scheduling, in a line.

import { amounts, count, price } from "../base/amounts.js";
import { distinct, spellIds } from "../base/ranges.js";
import { length, moment, now, periodOf, seconds } from "../base/time.js";
import { plain } from "../base/wording.js";

const REFUSALS = { busy: "Busy", never_fits: "Never fits", over_quota: "Over quota", unknown: "Not known" };

/** As in "lyon/hpc: needs 4 nodes, 3 are free", or of a deadline or a quota. */
const saysWhyBusy = (warning) =>
  /^(\S+: needs \d+ (nodes|copies)\b|It cannot finish by |.* over the quota )/.test(warning);

export const isUnpriced = (warning) => /^The price on \S+ is unknown/.test(warning);

export const namesNoPeer = ({ warnings = [] }) => warnings.some((each) => /no such peer is known/.test(each));

/** A refusal has a warning for each resource that `*` stands for. This drops those about unsuitable hardware. */
export function causesOf({ status, warnings = [] }) {
  const telling = warnings.filter((each) => !/ has the label \S+: | has 0 \S+ in all$/.test(each));
  return status === "never_fits" && telling.length ? telling : warnings;
}

export const fitting = (occurrences) => occurrences.filter((each) => each.available !== false);

/** The other starts of a result that would work. Its earliest start takes no heed of the deadline. */
export function otherStarts(result, { request }) {
  const latest =
    seconds(request.finish_by) - (request.finish_by ? seconds(result.end) - seconds(result.start) : 0);
  const inTime = (text) => text && !result.occurrences && seconds(text) <= latest && seconds(text);
  return { next: inTime(result.next_slot), earliest: inTime(result.earliest_start) };
}

/** Whether it is refused, and another start is not all that it takes. */
export const isDeadEnd = (result, question) =>
  result.status === "busy"
    ? !otherStarts(result, question).earliest
    : result.status !== "available" && (!result.available || namesNoPeer(result));

const line = (...parts) => parts.flat().filter(Boolean).join(" · ");

const say = (tone, symbol, title, detail) => ({ tone, symbol, title, detail });

/** When, how long and at what price, for a result or a scheduling. */
function windowOf(found) {
  const cost = found.warnings?.some(isUnpriced) ? "price unknown" : price(found.price);
  const series = found.occurrences && fitting(found.occurrences);
  if (series?.length && found.available !== false)
    return line(
      `${series.length < found.occurrences.length ? `${series.length} of ` : ""}${count(found.occurrences.length, "time")}, first ${periodOf(series[0])}`,
      series.length > 1 && `last ${moment(seconds(series.at(-1).start))}`,
      cost && `${cost} in all`,
    );
  if (series) return `${series.length} of ${count(found.occurrences.length, "time")} fit`;
  const total = seconds(found.end) - seconds(found.start);
  return line(periodOf(found), total < Infinity && length(total), cost);
}

/** What a scheduling has, as in "2 nodes with 8 GPU each on lyon/hpc (g[01-02])". */
function sentenceOf({ name, bookings }) {
  const first = bookings.filter((each) => each.occurrence === bookings[0].occurrence);
  if (!first.length) return name;
  const resources = distinct(first.map((each) => each.resource)).join(", ");
  const steps = new Set(first.map((each) => each.step)).size;
  const sizes = distinct(first.map((each) => `${amounts(each.demand)} ${each.resource}`));
  if (steps > 1 || sizes.length > 1)
    return `${name || "A workflow"}: ${count(first.length, "booking")} on ${resources}.`;
  const size = amounts(first[0].demand).replaceAll(" · ", ", ");
  const what = first.length > 1 ? `${first.length} nodes with ${size} each` : size;
  return `${what} on ${resources} (${spellIds(bookings.map((each) => each.instance))}).`;
}

function schedulingHeadline(scheduling) {
  const { state, phase, by, reason, when_possible: waits } = scheduling;
  if (state === "missing")
    return say("warn", "warning", "This hold is not known", "It is long over, or it is another project’s.");
  const when = windowOf(scheduling);
  const why = reason && plain(reason);
  if (state === "expired")
    return say("warn", "clock", "The hold has lapsed", "It was not confirmed in time, so nothing is booked.");
  if (state === "preempted") {
    const next = waits ? "It is booked again as soon as it fits" : "You no longer have it";
    return say("bad", "no", "Preempted", line(why ?? "Its capacity was needed for something else", next));
  }
  if (state === "cancelled")
    return say("warn", "no", "Cancelled", line(by && `By ${by}`, why, "You no longer have it"));
  if (state === "held" && phase === "ended")
    return say("warn", "clock", "Its time has passed", "It was not confirmed, so nothing is booked.");
  if (state === "held") return say("held", "clock", "You hold this", when);
  if (state === "confirming") return say("held", "clock", "Confirming…", when);
  if (phase === "ended") return say("plain", "yes", "You booked this, and it is over", when);
  return say("good", "yes", "You booked this", when);
}

function answerHeadline({ connected, question, problem, result }) {
  if (question.refused) return say("bad", "no", question.title, question.mistake);
  if (!question.request)
    return say("plain", "calendar", question.title ?? "Say what you need", question.mistake);
  if (!connected) return say("plain", "warning", "No live answer", "Reconnecting to the service…");
  if (problem?.code === "start_in_past")
    return say("bad", "no", "That start has passed", "Choose a later one.");
  if (problem) return say("bad", "no", "This cannot be checked", plain(problem.detail));
  if (!result) return say("plain", "clock", "Checking…", "Asking the sites.");
  const { status, victims, warnings = [] } = result;
  if (status === "available")
    return victims
      ? say("warn", "warning", `Available by evicting ${count(victims.length, "booking")}`, windowOf(result))
      : say("good", "yes", "Available", windowOf(result));
  if (status === "busy")
    return say("bad", "no", "Busy", line(windowOf(result), warnings.filter(saysWhyBusy).map(plain)));
  const doubtful = status === "unknown" && !namesNoPeer(result);
  return say(
    doubtful ? "warn" : "bad",
    doubtful ? "warning" : "no",
    REFUSALS[status],
    plain(causesOf(result)[0]),
  );
}

function remarkOf(hold) {
  const { scheduling } = hold;
  if (hold.remark) return hold.remark;
  if (!scheduling) return hold.repeated && "You have booked this already. Holding it makes another booking.";
  if (scheduling.state === "confirmed" && scheduling.preempted_at)
    return `It is preempted, and ends ${moment(seconds(scheduling.preempted_at))}.`;
  if (scheduling.state === "confirmed" && scheduling.checkin_by)
    return `Check in by ${moment(seconds(scheduling.checkin_by))}, or it is released.`;
  if (scheduling.state !== "held" || scheduling.phase === "ended") return null;
  if (scheduling.evicts) return `Confirming evicts ${count(scheduling.evicts, "booking")}.`;
  return seconds(scheduling.start) < now() && "Its start has passed. The end stays as it is.";
}

/** `{tone, symbol, title, detail, sentence, remark}` */
export function headlineOf(hold) {
  const { id, scheduling, question } = hold;
  const remark = remarkOf(hold);
  if (scheduling)
    return {
      ...schedulingHeadline(scheduling),
      sentence: scheduling.bookings && sentenceOf(scheduling),
      remark,
    };
  if (id) return { ...say("plain", "clock", "Loading…", "Asking the service about your hold."), remark };
  return { ...answerHeadline(hold), sentence: question.sentence, remark };
}

/** The warnings that neither the headline nor the table of shortages gives. */
export const otherWarnings = ({ warnings, status }) =>
  causesOf({ warnings, status })
    .slice(["available", "busy"].includes(status) ? 0 : 1)
    .filter(
      (each) =>
        !/ is short of |^\d+ of \d+ occurrences /.test(each) && !(status === "busy" && saysWhyBusy(each)),
    )
    .map(plain);
