// A dialog that asks the service what a change would do, and lets it be made only once that is shown.

import { price } from "../base/amounts.js";
import { call, get, withQuery } from "../base/api.js";
import { button, field, input, notice } from "../base/controls.js";
import { dialog } from "../base/dialog.js";
import { fill, h } from "../base/dom.js";
import { shortageTable } from "../base/tables.js";
import { periodOf } from "../base/time.js";
import { plain } from "../base/wording.js";
import { reasonOf, whoDid } from "./history.js";
import { pathOf } from "./standing.js";

const TYPING_MS = 250;
const NO_ROOM = ["busy", "over_quota", "never_fits"];

/**
 * `proposal` has the dialog's `title`, `verb` and `danger`, and these functions:
 *
 *   asked()             `{body, query}` for the preview, or a sentence that says what the form lacks
 *   describe(preview)   `{said, verb, danger}`: the outcome in words, and how to label the button for it
 *   carryOut(asked, preview, reason)
 *   offer(alternative)  `[label, take]`, for what a refusal offers instead
 *   restart(fresh)      begins anew, from a scheduling that has changed meanwhile
 */
export function propose(scheduling, proposal, ...fields) {
  const outcome = h(
    ".stack.outcome",
    { role: "status", tabindex: -1 },
    h("p.muted", "Checking what this would do…"),
  );
  const reason = input({ maxlength: 1024 });
  const failure = h("div");
  let asked, preview, timer;
  let looks = 0; // only the answer to the last one is shown

  /** `ask` gives a preview or a refusal. Until it has, nothing can be carried out. */
  function show(ask, afterMs = 0) {
    const mine = ++looks;
    clearTimeout(timer);
    go.disabled = true;
    outcome.ariaBusy = "true";
    timer = setTimeout(async () => {
      const render = await ask();
      if (mine !== looks) return;
      outcome.ariaBusy = null;
      fill(outcome, render());
    }, afterMs);
  }

  async function look() {
    const lacking = typeof (asked = proposal.asked()) === "string" && asked;
    if (lacking) return () => h("p.muted", lacking);
    const path = withQuery(`${pathOf(scheduling)}/preview`, asked.query);
    return call("POST", path, { ...asked.body, revision: scheduling.revision }).then(outlook, refusal);
  }

  const outlook = (found) => () => {
    const { said, verb, danger } = proposal.describe((preview = found));
    go.textContent = verb;
    go.className = `button ${danger ? "danger" : "primary"}`;
    go.disabled = false;
    const losses = (found.losses ?? []).map((each) => notice("warn", `${plain(each)}.`));
    return [said, losses, priceLine(scheduling, found.scheduling)];
  };

  async function refusal(problem) {
    const fresh = isStale(problem) && (await get(pathOf(scheduling)).catch(() => null));
    return () => (fresh ? overtaken(fresh) : refused(problem));
  }

  function refused({ message, status, code, conflicts, alternatives = [] }) {
    const offers = alternatives
      .map(proposal.offer)
      .map(([label, take]) => button(label, () => (take(), show(look))));
    const noOffer = !offers.length && NO_ROOM.includes(code);
    return [
      notice("bad", conflicts ? "There is no room for that." : `${message}.`),
      offers.length > 0 && h(".actions", offers),
      noOffer &&
        h("p", "Nothing nearer fits either. Ask for something else, or go back to keep it as it is."),
      ![400, 409].includes(status) &&
        h(
          ".actions",
          button("Check again", () => show(look)),
        ),
      conflicts && shortageTable(conflicts),
    ];
  }

  function overtaken(fresh) {
    const by = fresh.by && fresh.revision !== scheduling.revision ? ` by ${whoDid(fresh.by)}` : "";
    const restart = () => (form.closest("dialog").close(), proposal.restart(fresh));
    return [
      notice(
        "warn",
        `It has been changed${by} since you opened this. It is now ${fresh.state}: ${periodOf(fresh)}.`,
        by && fresh.reason && h("p", `Reason: ${reasonOf(fresh)}`),
      ),
      h(".actions", button("Go on from there", restart)),
    ];
  }

  function explain(problem) {
    show(isStale(problem) ? () => refusal(problem) : look);
    const unsure = !problem.status || problem.status >= 500;
    const cause = isStale(problem) ? "" : `${problem.message}. `;
    return fill(failure, notice("bad", cause, unsure ? "Trying again is safe." : "Nothing has changed."));
  }

  const form = dialog(
    { ...proposal, submit: () => proposal.carryOut(asked, preview, reason.value || undefined), explain },
    fields,
    outcome,
    field("Reason", reason, "Optional. Your project and the admins see it."),
  );
  const go = form.querySelector("[type=submit]");
  form.addEventListener("input", ({ target }) => target === reason || (fill(failure), show(look, TYPING_MS)));
  show(look);
}

const isStale = ({ code }) =>
  ["hold_changed", "not_held", "ended", "hold_expired", "already_started"].includes(code);

function priceLine(before, after) {
  const [was, would] = [price(before.price), price(after.price)];
  if (was === would) return was && h("p", "The price stays ", h("b", was), ".");
  return h("p", "The price would be ", h("b", would || "nothing"), was && `, instead of ${was}`, ".");
}
