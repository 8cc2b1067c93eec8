// The card that answers a request live, holds it, and confirms or releases it. Any view can have one:
//
//   const card = holdCard({ me, signal, onChange, moveTo });
//   card.ask({ request, workflowId, sentence });  // a check's body, perhaps for a stored workflow, and it in words
//   card.ask({ mistake, title, sentence });       // while there is nothing to check; only `mistake` is needed
//   card.ask({ mistake, title, refused: true });  // the same, shown as a refusal
//
// Show `card.element`, and `card.details` below it for the warnings, victims, shortages and access.
// `onChange` is called soon after any of these changes:
//
//   card.result      the live answer. While it is held, the reply that made the hold, if this page made it
//   card.current     whether `result` answers the latest request
//   card.scheduling  what is held or booked, or how that ended. Draw this, if there is one, and not `result`
//   card.locked      whether the view should disable its form, as something is held
//   card.busy        whether a hold, a confirmation or a release is under way
//
// `card.hold()` holds the latest request, as the card's own button does. `moveTo(start)` is optional: with it, a
// refusal offers other starts, in seconds or null for right away. `card.offer(buttons)` adds the view's own offers.
//
// The card keeps the scheduling's id in the address, as `held`. It also finds a scheduling that was made from an
// equal request, so a request must not contain the present time. A hold outlasts the view, and a toast says so.

import { link } from "../base/address.js";
import { button, notice, panel, toast } from "../base/controls.js";
import { fill, h, refill } from "../base/dom.js";
import { icon } from "../base/icons.js";
import { shortageTable } from "../base/tables.js";
import { clock, length, midnight, moment, now, secondHand, seconds } from "../base/time.js";
import { accessList } from "../schedulings/access.js";
import { askToEvict, victimList } from "./eviction.js";
import { Hold } from "./hold.js";
import { headlineOf, namesNoPeer, otherStarts, otherWarnings } from "./result.js";

const TICK_MS = 250;

export function holdCard({ me, signal, onChange, moveTo }) {
  const text = h(".text", { role: "status" });
  const actions = h(".actions", { tabindex: -1 });
  const offers = h(".actions.offers");
  const element = h("section.card.result", { "aria-label": "Answer" }, text, actions, offers);
  const details = h(".stack");
  let due = false;
  const hold = new Hold({ me, signal, onChange: () => (due ||= (queueMicrotask(draw), true)) });

  function draw() {
    due = false;
    if (signal.aborted) return;
    const said = headlineOf(hold);
    const steps = hold.id ? schedulingSteps(hold) : answerSteps(hold, moveTo);
    element.dataset.tone = said.tone;
    refill(text, said, headline);
    refill(actions, steps, () => steps.map((step) => control(step, hold)));
    refill(details, findingsOf(hold), (found) => findings(found, me));
    onChange?.();
  }

  // Each step's button appears where the last one was, so a double click must not take two steps.
  actions.addEventListener("click", (event) => event.detail > 1 && event.stopPropagation(), {
    capture: true,
  });

  // On a phone the card covers the foot of the page, and the browser must scroll a focused control clear of it.
  const sized = new ResizeObserver(() =>
    document.documentElement.style.setProperty("--answer-height", `${element.offsetHeight}px`),
  );
  sized.observe(element);

  signal.addEventListener("abort", () => {
    sized.disconnect();
    const until = hold.scheduling?.state === "held" && !hold.doing && lapsesAt(hold.scheduling);
    if (until > now())
      toast(`Your hold stays until ${clock(until)}, and lapses unless you confirm it.`, "warn");
  });

  return {
    element,
    details,
    ask: (question) => hold.ask(question),
    offer: (buttons) => fill(offers, buttons),
    async hold() {
      await hold.take();
      actions.focus();
    },
    get result() {
      return hold.result;
    },
    get current() {
      return hold.current;
    },
    get scheduling() {
      return hold.scheduling?.bookings ? hold.scheduling : null;
    },
    get busy() {
      return Boolean(hold.doing);
    },
    get locked() {
      return hold.held || this.busy || Boolean(hold.id && !hold.scheduling);
    },
  };
}

const headline = ({ symbol, title, sentence, detail, remark }) => [
  h(".symbol", icon(symbol)),
  h(
    "div",
    h("h2", title),
    sentence && h("p.sentence", sentence),
    h("p", detail),
    remark && h("p.remark", remark),
  ),
];

const lapsesAt = ({ hold_expires_at: expiry, end }) => Math.min(seconds(expiry), seconds(end));

/** Steps are data, so that the buttons are replaced only when what they say or do changes. */
function control({ label, run, href, until, kind = "", key = label }, hold) {
  if (until) return countdown(until, hold.refresh);
  return href ? h(`a.button.${kind}`, { href }, label) : button(label, run, { kind, "data-key": key });
}

function schedulingSteps(hold) {
  const { scheduling, id } = hold;
  if (!scheduling) return [];
  const { state, phase, revision, evicts } = scheduling;
  const open = { label: "Open the booking", href: link("schedulings", { id }), kind: "primary" };
  const again = { label: "Look again", run: () => hold.lookAgain(), kind: "primary" };
  const release = { label: "Release", run: () => hold.release() };
  if (state === "confirming") return [];
  if (state === "confirmed" || state === "completed")
    return [{ ...again, label: "Book another", kind: "" }, open];
  if (state !== "held") return [again];
  if (phase === "ended") return [{ ...release, kind: "primary" }];
  const submit = () => hold.confirm(revision);
  const run = () => (evicts ? askToEvict(hold.scheduling, hold.me, submit) : submit());
  const confirm = { label: evicts ? "Confirm…" : "Confirm", run, kind: "primary", revision };
  return [{ until: lapsesAt(scheduling) }, release, confirm];
}

function answerSteps(hold, moveTo) {
  const { result, problem, connected } = hold;
  const again = { label: "Check again", run: () => hold.lookAgain() };
  if (problem?.code === "start_in_past" && moveTo)
    return [{ label: "Start right away", run: () => moveTo(null), kind: "primary" }];
  if (problem) return problem.status === 400 ? [] : [again];
  if (!result || !connected || namesNoPeer(result)) return [];
  const { available } = result;
  const { next, earliest } = moveTo ? otherStarts(result, hold.question) : {};
  const offer = (key, time, leads) => {
    const when =
      (midnight(time) === midnight(seconds(result.start)) ? clock : moment)(time) + secondHand(time);
    return { label: `${key}: ${when}`, key, time, run: () => moveTo(time), kind: leads ? "primary" : "" };
  };
  return [
    earliest &&
      earliest !== next &&
      offer(result.victims ? "Evict nobody" : "Earliest start", earliest, !available && !next),
    next && offer("Next slot", next, !available),
    result.status === "unknown" && !available && again,
    available && { label: "Hold this slot", run: () => hold.take(), kind: "primary" },
  ].filter(Boolean);
}

function countdown(until, onEnd) {
  const left = h("b");
  const element = h("span.countdown", { role: "timer" }, left, " left to confirm");
  const tick = () => {
    const rest = Math.max(0, Math.ceil(until - now()));
    left.textContent = `${Math.floor(rest / 60)}:${String(rest % 60).padStart(2, "0")}`;
    setTimeout(() => element.isConnected && (rest ? tick() : onEnd()), TICK_MS);
  };
  tick();
  return element;
}

function findingsOf({ result, scheduling }) {
  if (scheduling?.state === "confirmed") return { booked: scheduling };
  const { victims } = scheduling ?? result ?? {};
  if (!result || (scheduling && scheduling.state !== "held")) return { victims };
  return { warnings: otherWarnings(result), victims, conflicts: result.conflicts, fit: result.longest_fit_s };
}

const findings = ({ booked, warnings = [], victims, conflicts, fit }, me) => [
  booked && panel("How to get in", null, h(".padded", accessList(booked))),
  warnings.map((line) => notice("warn", line)),
  victims &&
    panel(
      "Who would be evicted",
      h("span.muted", "Their whole workflows end, on all sites, once you confirm"),
      h(".padded", victimList(victims, me)),
    ),
  conflicts &&
    panel(
      "Shortages",
      fit > 0 && h("span.muted", `From this start it could run for ${length(fit)}`),
      shortageTable(conflicts),
    ),
];
