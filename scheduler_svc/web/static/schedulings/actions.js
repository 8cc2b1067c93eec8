// Extending, moving and cancelling a scheduling, and subscribing to the calendar.

import { call } from "../base/api.js";
import { button, copyable, field, input, notice, toast } from "../base/controls.js";
import { dialog } from "../base/dialog.js";
import { h } from "../base/dom.js";
import { shortageTable } from "../base/tables.js";
import {
  DAY,
  HOUR,
  ZONE,
  iso,
  length,
  moment,
  now,
  periodOf,
  readTime,
  seconds,
  toInput,
} from "../base/time.js";

export const pathOf = (scheduling) => `v1/schedulings/${scheduling.scheduling_id}`;

export const nameOf = (scheduling) => scheduling.name || "Unnamed";

/** `edge` is "start" or "end". `otherwise` gives the label and time of an offer, from a refusal. */
function changeEdge(scheduling, done, { edge, verb, steps, hint, otherwise }) {
  const present = scheduling[edge] ? seconds(scheduling[edge]) : Math.max(now(), seconds(scheduling.start));
  let chosen; // to the second, which the input cannot show
  const time = input({
    type: "datetime-local",
    required: true,
    oninput: () => (chosen = readTime(time.value)),
  });
  const choose = (value) => (time.value = toInput((chosen = value)));
  choose(present + HOUR);

  async function submit() {
    const changed = await call("PATCH", pathOf(scheduling), { [edge]: iso(chosen) });
    toast(`Now ${periodOf(changed)}`);
    done();
  }

  function explain(problem) {
    if (!problem.conflicts) return null;
    const [label, offered] = otherwise(problem) ?? [];
    const take = () => (choose(offered), form.requestSubmit());
    return h(
      ".stack",
      notice("bad", "That time is busy, so nothing has changed."),
      label && button(`${label} ${moment(offered)}`, take),
      shortageTable(problem.conflicts),
    );
  }

  const quick = steps.map((step) =>
    button(`${step < 0 ? "−" : "+"} ${length(Math.abs(step))}`, () => choose((chosen ?? present) + step)),
  );
  const form = dialog(
    { title: `${verb} ${nameOf(scheduling)}`, verb, submit, explain },
    h("p.muted", `Now ${periodOf(scheduling)}`),
    field(`New ${edge}`, time, `In ${ZONE}. ${hint}`),
    h(".actions", quick),
  );
}

export const extend = (scheduling, done) =>
  changeEdge(scheduling, done, {
    edge: "end",
    verb: "Extend",
    steps: [-HOUR, HOUR, 4 * HOUR, DAY],
    hint: "An earlier end shortens it.",
    otherwise({ longest_fit_s: fit = 0 }) {
      const end = seconds(scheduling.start) + fit;
      return end > seconds(scheduling.end) ? ["Extend as far as it fits, to", end] : null;
    },
  });

export const move = (scheduling, done) =>
  changeEdge(scheduling, done, {
    edge: "start",
    verb: "Move",
    steps: [-DAY, -HOUR, HOUR, DAY],
    hint: "It keeps its length.",
    otherwise: ({ earliest_start: start }) => start && ["Move to the earliest start,", seconds(start)],
  });

export function cancel(scheduling, done, occurrence) {
  const running = !occurrence && scheduling.phase === "active";
  const verb = occurrence ? "Cancel this occurrence" : running ? "Release it now" : "Cancel it";
  const reason = input({ maxlength: 1024 });
  async function submit() {
    const query = new URLSearchParams({
      ...(occurrence && { occurrence: occurrence.occurrence }),
      ...(reason.value && { reason: reason.value }),
    }).toString();
    await call("DELETE", pathOf(scheduling) + (query && `?${query}`));
    toast(running ? "Released" : "Cancelled");
    done();
  }
  dialog(
    { title: `${running ? "Release" : "Cancel"} ${nameOf(scheduling)}?`, verb, danger: true, submit },
    h("p", periodOf(occurrence ?? scheduling)),
    h("p.muted", "Its capacity goes back to everyone, on every peer. This cannot be undone."),
    field("Reason", reason, "Optional. Your project and the admins see it."),
  );
}

let calendarPath; // cached, since each new link creates another token

export async function subscribe(me) {
  if (calendarPath?.[0] !== me) calendarPath = [me, (await call("POST", "v1/calendar/links")).path];
  const address = new URL(`.${calendarPath[1]}`, location.href).href;
  dialog(
    { title: "Subscribe to the calendar" },
    h(
      "p",
      "Add this address to your calendar program. It follows every change of the project’s schedulings.",
    ),
    copyable(address, "the address"),
    me.authenticated && h("p.muted", "Whoever has it can read this calendar, and do nothing else."),
    h("a.button", { href: address.replace(/^https?/, "webcal") }, "Open in the calendar program"),
  );
}
