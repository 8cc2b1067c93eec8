// One scheduling in full.

import { price } from "../base/amounts.js";
import { call, download } from "../base/api.js";
import { badge, button, notice, table } from "../base/controls.js";
import { h } from "../base/dom.js";
import { stepTable } from "../base/tables.js";
import { clock, length, moment, periodOf, seconds } from "../base/time.js";
import { accessList } from "./access.js";
import { cancel, extend, move, nameOf, pathOf } from "./actions.js";
import { riskBadge } from "./jobs.js";
import { surroundings } from "./surroundings.js";

const STATES = {
  running: ["Running", "good", "play"],
  confirmed: ["Confirmed", "own", "yes"],
  held: ["Held", "warn", "clock"],
  confirming: ["Confirming", "warn", "clock"],
  completed: ["Completed", "", "yes"],
  cancelled: ["Cancelled", "", "no"],
  expired: ["Expired", "", "clock"],
  preempted: ["Preempted", "bad", "warning"],
};

export const stateBadge = ({ state, phase }) =>
  badge(...STATES[state === "confirmed" && phase === "active" ? "running" : state]);

const section = (title, ...content) => h("section", h("h3", title), content);

function actionsFor(scheduling, done) {
  const { state, phase, revision, occurrences } = scheduling;
  const confirm = () => call("POST", `${pathOf(scheduling)}/confirm`, { revision }).finally(done);
  const checkIn = () => call("POST", `${pathOf(scheduling)}/checkin`).finally(done);
  return [
    scheduling.checkin_by && button("Check in", checkIn, { kind: "primary" }),
    state === "held" && button("Confirm", confirm, { kind: "primary" }),
    !occurrences && button("Extend", () => extend(scheduling, done)),
    !occurrences && phase === "upcoming" && button("Move", () => move(scheduling, done)),
    button("Calendar file", () => download(`${pathOf(scheduling)}/calendar.ics`, "scheduling.ics"), {
      symbol: "download",
    }),
    button(phase === "active" ? "Release" : "Cancel", () => cancel(scheduling, done), { kind: "risky" }),
  ];
}

export function detail(scheduling, context, done) {
  const { scheduling_id: id, project, priority, occurrences, bookings, hold_expires_at: expiry } = scheduling;
  const live = scheduling.phase !== "ended";
  const total = seconds(scheduling.end) - seconds(scheduling.start);
  const facts = {
    Length: total < Infinity ? length(total) : "Open",
    ...(scheduling.price && { Price: price(scheduling.price) }),
    Project: project,
    ...(scheduling.user && { User: scheduling.user }),
    Priority: priority ?? 0,
    Id: h("code", id),
  };
  const occurrence = (each) => [
    periodOf(each),
    stateBadge(each),
    each.state === "confirmed" &&
      button("Cancel", () => cancel(scheduling, done, each), {
        kind: "small",
        "aria-label": `Cancel ${periodOf(each)}`,
      }),
  ];
  const { changes = [], metadata } = scheduling;
  const change = (each) => [moment(seconds(each.time)), each.type, each.by, each.reason ?? ""];
  const isNotable = (each) => scheduling.user || each.reason || each.by !== `project:${project}`;
  const waits = scheduling.when_possible && scheduling.state === "preempted";
  return [
    h(
      "header.stack",
      h(
        "div",
        h(".titled", h("h2", nameOf(scheduling)), riskBadge(scheduling) || stateBadge(scheduling)),
        h("p.muted", periodOf(scheduling)),
      ),
      expiry && notice("warn", `Confirm it by ${clock(seconds(expiry))}, or the hold lapses.`),
      scheduling.checkin_by &&
        notice("warn", `Check in by ${moment(seconds(scheduling.checkin_by))}, or it is released.`),
      scheduling.when_possible &&
        scheduling.phase === "upcoming" &&
        h("p", "It moves earlier if capacity frees up."),
      scheduling.preempted_at &&
        scheduling.state === "confirmed" &&
        notice("warn", "It will be preempted at the end shown, when its capacity is needed."),
      waits && h("p", "It will be booked again at the first free time."),
      h(
        ".actions",
        live
          ? actionsFor(scheduling, done)
          : waits && button("Cancel", () => cancel(scheduling, done), { kind: "risky" }),
      ),
    ),
    h(
      "dl.facts",
      Object.entries(facts).map(([name, value]) => h("div", h("dt", name), h("dd", value))),
    ),
    live && section("How to get in", h(".padded", accessList(scheduling))),
    live && section("Around it", surroundings(scheduling, context)),
    occurrences && section("Occurrences", table(["When", "State", ""], occurrences.map(occurrence))),
    bookings.length > 0 && section("Bookings", stepTable(bookings)),
    metadata && section("Metadata", table(["Key", "Value"], Object.entries(metadata))),
    changes.some(isNotable) &&
      section("Changes", table(["When", "What", "By", "Reason"], changes.map(change))),
  ];
}
