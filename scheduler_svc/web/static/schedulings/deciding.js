// Confirming a hold, and giving up a hold, a scheduling or one occurrence.

import { count } from "../base/amounts.js";
import { call, withQuery } from "../base/api.js";
import { field, input, notice, toast } from "../base/controls.js";
import { dialog } from "../base/dialog.js";
import { h } from "../base/dom.js";
import { periodOf } from "../base/time.js";
import { plain } from "../base/wording.js";
import { askToEvict } from "../book/eviction.js";
import { propose } from "./proposal.js";
import { comingOf, isRunning, isWaiting, nameOf, pathOf } from "./standing.js";

const MOST_LISTED = 5;

export function confirm(scheduling, me, done) {
  const { revision, evicts } = scheduling;
  async function submit() {
    const { warnings = [] } = await call("POST", `${pathOf(scheduling)}/confirm`, { revision }).finally(done);
    toast("Confirmed");
    warnings.forEach((each) => toast(plain(each), "warn"));
  }
  return evicts ? askToEvict(scheduling, me, submit) : submit();
}

/** For each way to give something up: the button that asks, the dialog's title, its button, and the toast. */
const ENDINGS = {
  hold: ["Drop", "Drop the hold on", "Drop the hold", "Dropped"],
  series: ["Cancel the series", "Cancel the whole series", "Cancel the series", "Cancelled"],
  running: ["Release", "Release", "Release it now", "Released"],
  upcoming: ["Cancel", "Cancel", "Cancel it", "Cancelled"],
};

function wordsFor(part) {
  if (part.state === "held") return ENDINGS.hold;
  if (part.occurrences) return ENDINGS.series;
  return isRunning(part) ? ENDINGS.running : ENDINGS.upcoming;
}

/** Of a scheduling or an occurrence. */
export const endingOf = (part) => wordsFor(part)[0];

export function cancel(scheduling, done, occurrence) {
  const coming = comingOf(scheduling);
  const one = coming.find((each) => each.occurrence === occurrence);
  const [, asking, verb, toasted] = wordsFor(one ?? scheduling);
  const title = `${asking} ${one ? "one occurrence of " : ""}${nameOf(scheduling)}?`;

  function describe({ occurrences = [] }) {
    const numbers = new Set(occurrences);
    const going = scheduling.occurrences
      ? coming.filter((each) => numbers.has(each.occurrence))
      : [scheduling];
    const line = (each) => h("li", periodOf(each), isRunning(each) && ", which is running and ends now");
    const staying = coming.length - going.length;
    const said = [
      scheduling.occurrences &&
        h(
          "p",
          h("b", `${count(going.length, "occurrence")} would be cancelled.`),
          staying > 0 && ` It keeps the other ${staying}.`,
        ),
      h(
        "ul",
        going.slice(0, MOST_LISTED).map(line),
        going.length > MOST_LISTED && h("li", `and ${going.length - MOST_LISTED} more`),
      ),
      h(
        "p.muted",
        isWaiting(scheduling)
          ? "It will not be booked again."
          : "The capacity goes back to everyone, on every site. This cannot be undone.",
      ),
    ];
    return { said, verb, danger: true };
  }

  async function carryOut(_, __, reason) {
    const { revision, state } = scheduling;
    await call(
      "DELETE",
      withQuery(pathOf(scheduling), { occurrence, reason, revision, held: state === "held" || null }),
    );
    toast(toasted);
    done();
  }

  function restart(fresh) {
    done();
    const isLeft = one
      ? comingOf(fresh).some((each) => each.occurrence === occurrence)
      : fresh.phase !== "ended" || isWaiting(fresh);
    if (isLeft) cancel(fresh, done, occurrence);
  }

  const asked = () => ({ body: { cancel: true }, query: { occurrence } });
  propose(scheduling, {
    title,
    verb,
    danger: true,
    asked,
    describe,
    carryOut,
    restart,
  });
}

/** An admin ends this site's part of another site's scheduling. Only that site could preview it. */
export function preemptPart(scheduling, done) {
  const reason = input({ maxlength: 1024 });
  const submit = () => call("DELETE", withQuery(pathOf(scheduling), { reason: reason.value })).then(done);
  dialog(
    { title: `Preempt this booking of ${scheduling.coordinator}?`, verb: "Preempt it", danger: true, submit },
    h("p", periodOf(scheduling)),
    notice("bad", "Its whole workflow ends, on all sites, with every occurrence. This cannot be undone."),
    field("Reason", reason, "Optional."),
  );
}
