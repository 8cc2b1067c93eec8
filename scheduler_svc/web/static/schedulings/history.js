// Who did what to a scheduling, and why.

import { all } from "../base/api.js";
import { button, table } from "../base/controls.js";
import { fill, h } from "../base/dom.js";
import { moment, periodOf, seconds } from "../base/time.js";
import { plain } from "../base/wording.js";

const DEEDS = {
  confirmed: "Confirmed",
  moved: "Changed",
  started: "Started",
  ending: "About to end",
  completed: "Completed",
  preempted: "Preempted",
  cancelled: "Cancelled",
  expired: "Expired",
  at_risk: "At risk",
  enforced: "Enforced again",
  draining: "Draining",
  starting: "About to start",
  checkin_due: "Check-in due",
  budget_low: "Budget low",
};

/** `by` is a user's name, `project:NAME` or `peer:NAME`. */
export const whoDid = (by = "") => by.replace(/^project:/, "the project ").replace(/^peer:/, "the site ");

/** A site's reasons are the service's sentences. Those of people stay as they were written. */
export const reasonOf = ({ by, reason = "" }) => (!by || by.startsWith("peer:") ? plain(reason) : reason);

/** A scheduling lists its last changes. Its events take a search, so they are fetched on request. */
export function history({ scheduling_id, changes = [], occurrences = [] }) {
  const starts = new Map(occurrences.map((each) => [each.occurrence, moment(seconds(each.start))]));
  const row = (each) => {
    const which = each.start ? periodOf(each) : starts.get(each.occurrence);
    const what = [h("p", DEEDS[each.type] ?? each.type), which && h("p.muted", which)];
    return [moment(seconds(each.time)), what, whoDid(each.by), reasonOf(each)];
  };
  const rows = (items, otherwise) =>
    items.length
      ? table(["When", "What", "By", "Reason"], items.toReversed().map(row))
      : h("p.muted.padded", otherwise);
  const showEvents = async () =>
    fill(element, rows(await all("v1/events", { scheduling_id, notices: true }), "It has no events."));
  const element = h(
    "div",
    { tabindex: -1 },
    rows(changes, "Nobody has changed it."),
    h(".rest", button("Show every event", showEvents, { kind: "small" })),
  );
  return element;
}
