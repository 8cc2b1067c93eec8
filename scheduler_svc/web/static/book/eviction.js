// Saying whom a confirmation evicts, and asking before it does.

import { amounts, count } from "../base/amounts.js";
import { get } from "../base/api.js";
import { notice } from "../base/controls.js";
import { dialog } from "../base/dialog.js";
import { fill, h } from "../base/dom.js";
import { distinct, folded } from "../base/ranges.js";
import { where } from "../base/tables.js";
import { iso, periodOf, seconds } from "../base/time.js";

/** `submit` confirms the hold. Victims that have ended meanwhile, or whose site is out of reach, are not listed. */
export function askToEvict({ evicts, victims = [] }, me, submit) {
  const unlisted = evicts - victims.length;
  const form = dialog(
    { title: `Evict ${count(evicts, "booking")}?`, verb: "Evict and confirm", danger: true, submit },
    notice(
      "bad",
      "Each evicted booking ends with its whole workflow, on all sites. A series loses only the times in the way, ",
      "and a flexible plan only those steps. This cannot be undone.",
    ),
    victims.length > 0 && victimList(victims, me),
    unlisted > 0 && h("p", `${count(unlisted, "booking")} cannot be listed, and may have ended meanwhile.`),
  );
  form.closest("dialog").scrollTop = 0; // the buttons come after the last victim, and one has taken the focus
}

/** Planners carry no names, so only the schedulings that the caller may see get theirs, a moment later. */
export function victimList(victims, me) {
  const list = h("ul.victims");
  const groups = [...Map.groupBy(victims, ({ id = "" }) => id.replace(/\d+$/, "")).values()]; // by scheduling
  const show = (schedulings) => {
    const byBooking = new Map(schedulings.flatMap((each) => each.bookings.map(({ id }) => [id, each])));
    fill(
      list,
      groups.map((group) => victimItem(group, byBooking.get(group[0].id), me)),
    );
  };
  const from = Math.min(...victims.map((each) => seconds(each.start)));
  const to = Math.max(...victims.map((each) => seconds(each.end)));
  show([]);
  get("v1/schedulings", { from: iso(from), to: to < Infinity ? iso(to) : null, state: "confirmed" }).then(
    ({ items }) => show(items),
    () => {},
  );
  return list;
}

function victimItem(victims, scheduling, me) {
  const [{ resource, priority = 0 }] = victims;
  const owner = scheduling
    ? `${scheduling.project === me.project ? "Yours" : scheduling.project}: ${scheduling.name || "Unnamed"}`
    : `A booking at ${resource.split("/")[0]}`;
  const elsewhere = distinct((scheduling?.bookings ?? []).map((each) => each.resource)).filter(
    (name) => !victims.some((each) => each.resource === name),
  );
  return h(
    "li",
    h("p", h("b", owner), h("span.muted", ` priority ${priority}`)),
    folded(victims, ({ start, end, demand }) => [start, end, demand]).map((each) =>
      h("p", `${amounts(each.demand)} on `, where(each), `, ${periodOf(each)}`),
    ),
    elsewhere.length > 0 && h("p", `It also has bookings on ${elsewhere.join(", ")}.`),
  );
}
