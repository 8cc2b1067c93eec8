// One scheduling in full.

import { link } from "../base/address.js";
import { count, price, quantity } from "../base/amounts.js";
import { call, download } from "../base/api.js";
import { button, notice, table, toast } from "../base/controls.js";
import { h } from "../base/dom.js";
import { stepTable } from "../base/tables.js";
import { clock, length, moment, now, periodOf, seconds } from "../base/time.js";
import { ganttChart } from "../pipelines/gantt.js";
import { accessList } from "./access.js";
import { changesOf } from "./changing.js";
import { cancel, confirm, endingOf, preemptPart } from "./deciding.js";
import { history, reasonOf, whoDid } from "./history.js";
import { occurrenceList } from "./occurrences.js";
import { badges, comingOf, isRunning, isWaiting, nameOf, pathOf, whatOf } from "./standing.js";
import { surroundings } from "./surroundings.js";

const EARLY_ENDS = ["cancelled", "preempted", "expired"];

const section = (title, ...content) => h("section", { "aria-label": title }, h("h3", title), content);

export const mayCheckIn = ({ checkin_from: from }) => seconds(from) <= now();

export function detail(scheduling, context, done) {
  const { occurrences, bookings, dropped, coordinator } = scheduling;
  // The fingerprint is the pages' own, for recognising a request: see book/twins.js.
  const notes = Object.entries(scheduling.metadata ?? {}).filter(([key]) => key !== "fingerprint");
  const live = scheduling.phase !== "ended";
  const [next] = comingOf(scheduling);
  return [
    h(
      "header.stack",
      h(
        "div",
        h(".titled", h("h2", nameOf(scheduling)), h(".badges", badges(scheduling))),
        h("p.muted", periodOf(scheduling)),
        h("p.muted", whatOf(scheduling)),
      ),
      news(scheduling),
      h(".actions", actionsFor(scheduling, context.me, done)),
    ),
    facts(scheduling),
    live && section("How to get in", h(".padded", accessList(scheduling))),
    occurrences && section("Occurrences", occurrenceList(scheduling, done)),
    live && scheduling.layout === "flexible" && section("Plan", ganttChart(scheduling)),
    live && section("Around it", surroundings(scheduling, context)),
    next
      ? section(
          `What ${isRunning(next) ? "this" : "the next"} run has booked`,
          stepTable(bookings.filter((each) => each.occurrence === next.occurrence)),
        )
      : bookings.length > 0 && section(live ? "What is booked" : "What ran", stepTable(bookings)),
    dropped && section("What it had booked", stepTable(dropped)),
    notes.length > 0 && section("Metadata", table(["Key", "Value"], notes)),
    !coordinator && section("History", history(scheduling)),
  ];
}

/** What its user should know or do now. */
function news(scheduling) {
  const { state, phase, by, hold_expires_at: expiry, checkin_by: due, checked_in_at: seen } = scheduling;
  const at = (time) => moment(seconds(time));
  const why = scheduling.reason && h("p", `Reason: ${reasonOf(scheduling)}`);
  const next = comingOf(scheduling).find((each) => !isRunning(each));
  const running = comingOf(scheduling).find(isRunning);
  const lost = (scheduling.occurrences ?? []).filter(
    (each) => each.state === "preempted" && seconds(each.end) > now(),
  );
  const risks = new Set(
    scheduling.bookings.filter((each) => each.enforcement === "at_risk").map((each) => each.resource),
  );
  return [
    scheduling.coordinator &&
      h("p", `This is the part on this site. ${scheduling.coordinator} has booked it.`),
    EARLY_ENDS.includes(state) &&
      notice(
        state === "preempted" ? "bad" : "warn",
        state === "expired"
          ? "The hold lapsed before it was confirmed."
          : [`It was ${state}`, by && ` by ${whoDid(by)}`, ".", why],
      ),
    state === "confirmed" &&
      lost.length > 0 &&
      notice(
        "bad",
        `It has lost ${count(lost.length, "occurrence")} to preemption, from ${at(lost[0].start)}.`,
      ),
    isWaiting(scheduling) && h("p", "It will be booked again at the first free time."),
    expiry && notice("warn", `Confirm it by ${clock(seconds(expiry))}, or the hold lapses.`),
    risks.size > 0 &&
      notice(
        "bad",
        `The cluster may not be able to give what is booked on ${[...risks].join(", ")}. “How to get in” says why.`,
      ),
    scheduling.preempted_at &&
      state === "confirmed" &&
      notice(
        "warn",
        `It will be preempted at ${at(scheduling.preempted_at)}, when its capacity is needed.`,
        why,
      ),
    due &&
      notice(
        "warn",
        `Check in by ${at(due)}, or ${scheduling.occurrences ? "that occurrence" : "it"} is released.`,
        !mayCheckIn(scheduling) && ` Check-in opens at ${at(scheduling.checkin_from)}.`,
      ),
    seen && phase !== "ended" && h("p", `Checked in at ${at(seen)}.`),
    running && h("p", `It runs until ${at(running.end)}.`),
    next && h("p", "Next run: ", h("b", periodOf(next))),
    scheduling.when_possible && phase === "upcoming" && h("p", "It moves earlier if capacity frees up."),
  ];
}

function actionsFor(scheduling, me, done) {
  const { state, phase, occurrences } = scheduling;
  const risky = (label, action) => button(label, () => action(scheduling, done), { kind: "risky" });
  if (isWaiting(scheduling)) return risky("Cancel", cancel);
  if (phase === "ended") return state === "held" ? risky("Drop", cancel) : bookAgain(scheduling);
  if (scheduling.coordinator) return risky("Preempt", preemptPart);
  const checkIn = () =>
    call("POST", `${pathOf(scheduling)}/checkin`)
      .then(() => toast("Checked in"))
      .finally(done);
  const running = comingOf(scheduling).find(isRunning);
  return [
    mayCheckIn(scheduling) && button("Check in", checkIn, { kind: "primary" }),
    state === "held" &&
      button(scheduling.evicts ? "Confirm…" : "Confirm", () => confirm(scheduling, me, done), {
        kind: "primary",
      }),
    !occurrences && changesOf(scheduling).map(([label, open]) => button(label, () => open(scheduling, done))),
    button("Calendar file", () => download(`${pathOf(scheduling)}/calendar.ics`, "scheduling.ics"), {
      symbol: "download",
    }),
    running && risky("Release this run", () => cancel(scheduling, done, running.occurrence)),
    risky(endingOf(scheduling), cancel),
  ];
}

/** The form of the Book view can ask for one step on nodes, with one condition for each label. */
function bookAgain({ name, size, where = {}, same, resources, dropped, bookings }) {
  const [first] = dropped ?? bookings;
  const labels = Object.entries(where).map(([label, wanted]) => [`where.${label}`, ...wanted]);
  if (!first || !size?.demand || size.copies || labels.some((each) => each.length > 2)) return null;
  const demand = Object.entries(size.demand).map(([each, n]) => [`demand.${each}`, quantity(each, n)]);
  const lasted = first.end && length(seconds(first.end) - seconds(first.start), 4);
  const hardware = { ...Object.fromEntries([...demand, ...labels]), nodes: size.nodes, same };
  const asked = { on: resources[0], ...hardware, for: lasted, name };
  return h("a.button", { href: link("book", asked) }, "Book it again");
}

function facts(scheduling) {
  const { start, end, occurrences, priority = 0 } = scheduling;
  const known = {
    Length: !occurrences && (end ? length(seconds(end) - seconds(start)) : "Open"),
    Price: price(scheduling.price),
    Project: scheduling.project,
    User: scheduling.user,
    Priority: String(priority),
    Id: h("code", scheduling.scheduling_id),
  };
  return h(
    "dl.facts",
    Object.entries(known).map(([name, value]) => value && h("div", h("dt", name), h("dd", value))),
  );
}
