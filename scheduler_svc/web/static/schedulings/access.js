// How to get in to what a scheduling has booked.

import { copyable } from "../base/controls.js";
import { h } from "../base/dom.js";
import { where } from "../base/tables.js";

const MOST_PLACES = 20;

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

export function accessList({ state, bookings }) {
  if (state === "held") return h("p.muted", "The details appear once it is confirmed.");
  const given = bookings.filter((each) => each.access);
  const places = new Map(
    given.map((each) => [JSON.stringify([each.resource, each.instance, each.access]), each]),
  );
  if (!places.size) return h("p.muted", "The site gives no details for these instances. Ask its admin.");
  const place = (each) => h(".access", h("p", where(each)), Object.entries(each.access).map(way));
  return h(".stack", [...places.values()].slice(0, MOST_PLACES).map(place));
}
