// The answer in a line, and what to do next.

import { link } from "../base/address.js";
import { count, price } from "../base/amounts.js";
import { button } from "../base/controls.js";
import { h } from "../base/dom.js";
import { icon } from "../base/icons.js";
import { clock, length, midnight, moment, now, periodOf, seconds } from "../base/time.js";

const REFUSALS = { busy: "Busy", never_fits: "Never fits", over_quota: "Over quota", unknown: "Not known" };

/** As in "lyon/hpc: needs 4 nodes, 3 are free". */
export const isTooFew = (warning) => /^\S+: needs \d+ (nodes|copies)\b/.test(warning);

const isUnpriced = (warning) => /^The price on \S+ is unknown/.test(warning);

function windowOf(result) {
  const total = seconds(result.end) - seconds(result.start);
  const cost = result.warnings?.some(isUnpriced) ? "price unknown" : price(result.price);
  return [periodOf(result), total < Infinity && length(total), cost].filter(Boolean).join(" · ");
}

/** `{tone, symbol, title, detail}` */
export function headlineOf({ phase, connected, question, problem, result, scheduling }) {
  const say = (tone, symbol, title, detail) => ({ tone, symbol, title, detail });
  if (phase === "confirmed") return say("good", "yes", "Confirmed", windowOf(scheduling));
  if (phase === "held" || phase === "confirming")
    return say("held", "clock", "Held for you", windowOf(result));
  if (question.mistake) return say("plain", "left", "Say what you need", question.mistake);
  if (!connected) return say("plain", "warning", "No live answer", "Reconnecting to the service…");
  if (problem?.code === "start_in_past")
    return say("bad", "no", "That start has passed", "Choose a later one.");
  if (problem) return say("bad", "no", "This cannot be checked", problem.detail);
  if (!result) return say("plain", "clock", "Checking…", "Asking the peers’ planners.");
  if (result.status === "unknown")
    return say("warn", "warning", REFUSALS.unknown, "A peer is silent, so only a hold can tell.");
  if (result.victims)
    return say(
      "warn",
      "warning",
      `Available by evicting ${count(result.victims.length, "booking")}`,
      windowOf(result),
    );
  if (result.available) return say("good", "yes", "Available", windowOf(result));
  const busy = [windowOf(result), ...(result.warnings ?? []).filter(isTooFew)].join(" · ");
  return say("bad", "no", REFUSALS[result.status], result.status === "busy" ? busy : result.warnings?.[0]);
}

export const headlineText = ({ symbol, title, detail }) => [
  h(".symbol", icon(symbol)),
  h("div", h("h2", title), h("p", detail)),
];

export function nextSteps(hold, moveTo) {
  const { phase, result, problem, connected } = hold;
  if (phase === "confirmed")
    return [
      button("Book another", () => hold.restart()),
      h(
        "a.button.primary",
        { href: link("schedulings", { id: hold.scheduling.scheduling_id }) },
        "Open the scheduling",
      ),
    ];
  if (phase === "held" || phase === "confirming")
    return [
      countdown(seconds(result.hold_expires_at)),
      button("Release", () => hold.phase === "held" && hold.release()),
      button(result.victims ? "Evict and confirm" : "Confirm", () => hold.confirm(), {
        kind: "primary",
        symbol: "yes",
      }),
    ];
  if (problem?.code === "start_in_past")
    return button("Start right away", () => moveTo(null), { kind: "primary" });
  if (problem && problem.status !== 400) return button("Check again", () => hold.restart());
  if (!result || !connected) return [];
  const offer = (label, text, kind) => {
    const time = seconds(text);
    const when = midnight(time) === midnight(seconds(result.start)) ? clock(time) : moment(time);
    return button(`${label}: ${when}`, () => moveTo(time), { kind, "data-key": label });
  };
  const lead = result.available ? "" : "primary";
  return [
    result.earliest_start &&
      result.earliest_start !== result.next_slot &&
      offer("Earliest start", result.earliest_start, result.next_slot ? "" : lead),
    result.next_slot && offer("Next slot", result.next_slot, lead),
    result.available &&
      button("Hold this slot", () => hold.phase === "looking" && hold.take(), { kind: "primary" }),
  ];
}

function countdown(until) {
  const left = h("b");
  const element = h("span.countdown", { role: "timer" }, left, " left to confirm");
  const tick = () => {
    const rest = Math.max(0, Math.ceil(until - now()));
    left.textContent = `${Math.floor(rest / 60)}:${String(rest % 60).padStart(2, "0")}`;
    setTimeout(() => element.isConnected && tick(), 250);
  };
  tick();
  return element;
}
