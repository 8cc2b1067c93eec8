// Subscribing to the project's calendar.

import { call } from "../base/api.js";
import { copyable } from "../base/controls.js";
import { dialog } from "../base/dialog.js";
import { h } from "../base/dom.js";

// A new link is a new token, and a project has only so many. So the last one is used for as long as it works.
const lastLinks = new WeakMap(); // by caller

const works = (address) =>
  fetch(address, { headers: { "if-none-match": "*" }, cache: "no-store" }).then(
    ({ ok, status }) => ok || status === 304,
    () => false,
  );

export async function subscribe(me) {
  if (!lastLinks.has(me) || !(await works(lastLinks.get(me)))) {
    const { path } = await call("POST", "v1/calendar/links");
    lastLinks.set(me, new URL(`.${path}`, location.href).href);
  }
  const address = lastLinks.get(me);
  dialog(
    { title: "Subscribe to the calendar" },
    h("p", "Add this address to your calendar program. It follows every change of the project’s bookings."),
    copyable(address, "the address"),
    me.authenticated && h("p.muted", "Whoever has it can read this calendar, and do nothing else."),
    h("a.button", { href: address.replace(/^https?/, "webcal") }, "Open in the calendar program"),
  );
}
