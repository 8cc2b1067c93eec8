// Where events are sent. The service never gives an address back, as it may hold a secret.

import { count } from "../base/amounts.js";
import { badge } from "../base/controls.js";
import { h } from "../base/dom.js";
import { moment, seconds } from "../base/time.js";
import { plain } from "../base/wording.js";
import { readAll, switchField, textField } from "./fields.js";

const TYPES = new Map([
  ["confirmed", "Confirmed"],
  ["moved", "Moved"],
  ["starting", "About to start"],
  ["started", "Started"],
  ["checkin_due", "Check-in due"],
  ["ending", "About to end"],
  ["completed", "Completed"],
  ["preempted", "Preempted"],
  ["cancelled", "Cancelled"],
  ["expired", "Expired"],
  ["enforced", "Enforced"],
  ["at_risk", "At risk"],
  ["draining", "Draining"],
  ["budget_low", "Budget low"],
]);
const NAMES = { subject: "Whose events", scheme: "Address", events: "Events" };

const delivery = ({ waiting = 0, last_error, retry_at, warnings = [] }) => [
  last_error
    ? badge("Failing", "bad", "warning")
    : badge(waiting ? "Sending" : "Nothing waits", "", waiting ? "clock" : "yes"),
  [
    waiting > 0 && `${count(waiting, "message")} waiting`,
    last_error,
    retry_at && `Next try ${moment(seconds(retry_at))}`,
    ...warnings,
  ].map((line) => line && h("p.muted", plain(line))),
];

function eventsField(chosen = []) {
  const boxes = [...TYPES].map(([type, name]) => [type, switchField(name, chosen.includes(type))]);
  const element = h(
    "fieldset.choices",
    h("legend", NAMES.events),
    boxes.map(([, box]) => box),
    h("small", "With none ticked, it gets the usual ones."),
  );
  return Object.assign(element, { read: () => boxes.filter(([, box]) => box.read()).map(([type]) => type) });
}

function form({ subject, url, scheme, events }) {
  const fields = {
    subject: textField(NAMES.subject, subject, {
      required: true,
      hint: "project:NAME, user:NAME, or project:* for all.",
    }),
    url: textField("Address", url, {
      required: !scheme,
      placeholder: scheme ? `Empty keeps the present ${scheme}:// address` : "mailtos://…",
      hint: "An Apprise URL, for mail, a chat or a webhook. It is never shown again.",
    }),
    events: eventsField(events),
  };
  return { content: Object.values(fields), read: () => readAll(fields) };
}

export const notifications = () => ({
  title: "Notifications",
  noun: "notification",
  path: "v1/notifications",
  add: "Add a notification",
  empty: [
    "No notifications",
    "Add one to send a project's or a user's events by mail, to a chat or to a webhook.",
  ],
  names: NAMES,
  columns: ["Whose events", "Sent to", "Events", "Delivery"],
  row: (each) => [
    [h("b", each.subject), h("p.muted", each.id)],
    h("code", `${each.scheme}://…`),
    each.events.map((type) => TYPES.get(type) ?? type).join(", "),
    delivery(each),
  ],
  form,
  written: (draft) => ({ ...draft, events: draft.events?.length ? draft.events : null }),
  removal: ({ waiting }) =>
    `Nothing more is sent, and its address is forgotten.${waiting ? ` This drops ${count(waiting, "waiting message")}.` : ""}`,
});
