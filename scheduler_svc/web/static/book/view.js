// The Book view: a form, the card with the answer, and two ways to choose a time.

import { all } from "../base/api.js";
import { badge, button, heading, panel, segments, table } from "../base/controls.js";
import { fill, h, loading, refill, state } from "../base/dom.js";
import { poll } from "../base/poll.js";
import { stepTable } from "../base/tables.js";
import { moment, periodOf, seconds } from "../base/time.js";
import { holdCard } from "./card.js";
import { requestForm } from "./form.js";
import { waysForward } from "./offers.js";
import { picker } from "./picker.js";
import { questionOf, readRequest, rememberRequest } from "./request.js";
import { isDeadEnd } from "./result.js";
import { timeline } from "./timeline.js";

const RETRY_MS = 2000;
const OFFERS_EVERY_MS = 15_000;
const TIMES_LISTED = 50;
const CHOOSERS = { times: picker, timeline };
const TABS = [
  ["times", "Times that fit"],
  ["timeline", "On the timeline"],
];

export function bookView({ me, signal }) {
  const content = h("div", loading("resources and workflows"));
  const loaded = new AbortController();
  const onProblem = (problem) =>
    fill(content, state("The resources cannot be listed", `${problem.message}. This page keeps trying.`));
  poll({ signal: AbortSignal.any([signal, loaded.signal]), everyMs: RETRY_MS, onProblem }, async () => {
    const [resources, workflows] = await Promise.all([all("v1/resources"), all("v1/workflows")]);
    if (signal.aborted) return;
    if (!resources.length)
      return fill(
        content,
        h(".card", state("Nothing to book yet", "An admin adds resources in the Site view.")),
      );
    loaded.abort();
    fill(content, desk({ me, signal, resources, workflows }));
  });
  return [heading("Book", "Say what you need, pick a time that fits, and confirm."), content];
}

function desk(context) {
  const { me, signal, workflows } = context;
  const request = readRequest(context);
  const card = holdCard({ me, signal, onChange: show, moveTo });
  const form = requestForm(request, context, change);
  const tabs = segments("How to choose a time", TABS, request.show, (chosen) => change({ show: chosen }));
  const [place, details] = [h("div"), h(".stack")];
  const offerWays = poll({ signal, everyMs: OFFERS_EVERY_MS }, findWays);
  let chooser;
  let refusal = null; // the request and its status, while the card has no way forward of its own

  function change(changes) {
    Object.assign(request, changes);
    form.sync();
    tabs.choose(request.show);
    rememberRequest(request);
    card.ask(questionOf(request, workflows));
  }

  /** Only the timeline has "right away". */
  function moveTo(start) {
    change(start ? { start } : { start, show: "timeline" });
  }

  function show() {
    const { result, scheduling, current } = card;
    form.disabled = card.locked;
    if (chooser?.name !== request.show) openChooser(request.show);
    chooser.update();
    const { bookings, occurrences } = scheduling ?? result ?? {};
    refill(
      details,
      { bookings, occurrences, booked: scheduling?.state !== "held" && Boolean(scheduling) },
      contents,
    );

    const isStuck = !scheduling && current && result && isDeadEnd(result, questionOf(request, workflows));
    const latest = isStuck ? JSON.stringify([request, result.status]) : null;
    if (latest === refusal) return;
    refusal = latest;
    card.offer([]);
    offerWays();
  }

  /** Only the chooser in view asks the service. */
  function openChooser(name) {
    chooser?.closed.abort();
    const closed = new AbortController();
    const own = { ...context, signal: AbortSignal.any([signal, closed.signal]) };
    chooser = { name, closed, ...CHOOSERS[name](own, request, card, change) };
    fill(place, chooser.element);
  }

  async function findWays() {
    const refused = refusal;
    const isWanted = () => refused === refusal && !signal.aborted;
    const ways = refused && (await waysForward({ ...request }, workflows, isWanted));
    if (!ways || !isWanted()) return;
    const buttons = ways.map(({ label, changes }) => button(label, () => change(changes)));
    card.offer(ways.length ? buttons : h("p.muted", "Nothing smaller fits either, so ask the site’s admin."));
  }

  change({});
  return h(".desk", form, h(".stack", card.element, tabs, place, card.details, details));
}

const contents = ({ bookings = [], occurrences, booked }) => [
  occurrences && panel("The series", null, seriesTable(occurrences)),
  !occurrences &&
    bookings.length > 0 &&
    panel(booked ? "What is booked" : "What will be booked", null, stepTable(bookings)),
];

/** A result's occurrences are `available` or not, and a scheduling's have a `state`. */
function seriesTable(occurrences) {
  const verdict = ({ available, state: stands, earliest_start: earliest }) =>
    stands
      ? badge(stands[0].toUpperCase() + stands.slice(1))
      : available
        ? badge("Fits", "good", "yes")
        : [
            badge("Does not fit", "bad", "no"),
            earliest && h("small", ` Free from ${moment(seconds(earliest))}`),
          ];
  const rest = occurrences.length - TIMES_LISTED;
  return [
    table(
      ["When", "State"],
      occurrences.slice(0, TIMES_LISTED).map((each) => [periodOf(each), verdict(each)]),
    ),
    rest > 0 && h("p.muted.rest", `and ${rest} more`),
  ];
}
