// How to get in to what a scheduling has booked.

import { copyable } from "../base/controls.js";
import { h } from "../base/dom.js";
import { folded } from "../base/ranges.js";
import { where } from "../base/tables.js";
import { isJobAccess, reservationList } from "./jobs.js";

const MOST_PLACES = 20;
const MOST_NODES = 4; // instances of one resource, after which the rest is folded away

// A peer's text is shown as an `ssh` command only if a shell would read it as a plain host.
const isHost = (text) => /^\w[\w.@-]*$/.test(text);
const isWebAddress = (text) => /^https?:\/\/\S+$/i.test(text);

function way([name, text]) {
  const open =
    isWebAddress(text) && h("a.button", { href: text, target: "_blank", rel: "noopener noreferrer" }, "Open");
  return h(
    ".way",
    h("span.muted", name),
    copyable(name === "ssh" && isHost(text) ? `ssh ${text}` : text, name),
    open,
  );
}

/** What a back end gives is shown once, in the line for its reservation. */
function withoutJobAccess(booking) {
  if (!booking.enforcement) return booking;
  const rest = Object.entries(booking.access ?? {}).filter(([name]) => !isJobAccess(name));
  return { ...booking, access: rest.length > 0 && Object.fromEntries(rest) };
}

export function accessList(scheduling) {
  const { state, bookings } = scheduling;
  if (state === "held") return h("p.muted", "The details appear once it is confirmed.");
  const given = bookings.map(withoutJobAccess).filter((each) => each.access);
  const places = new Map(
    given.map((each) => [JSON.stringify([each.resource, each.instance, each.access]), each]),
  );
  if (!places.size && !bookings.some((each) => each.enforcement))
    return h("p.muted", "The site gives no details for these instances. Ask its admin.");
  const place = (each) => h(".access", h("p", where(each)), Object.entries(each.access).map(way));
  const byResource = Map.groupBy(
    folded([...places.values()], (each) => each.access),
    (each) => each.resource,
  );
  const some = (all) => {
    const isCluster = new Set(all.map((each) => each.instance)).size > MOST_NODES;
    const rest = all.slice(isCluster ? MOST_NODES : MOST_PLACES);
    return [
      all.slice(0, all.length - rest.length).map(place),
      rest.length > 0 &&
        h("details", h("summary", `${rest.length} more on ${all[0].resource}`), h(".stack", rest.map(place))),
    ];
  };
  return h(".stack", reservationList(scheduling), [...byResource.values()].map(some));
}
