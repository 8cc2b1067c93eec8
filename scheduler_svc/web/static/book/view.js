// The Book view: a form, the live answer, and the request laid over the timeline.

import { all } from "../base/api.js";
import { heading, notice, panel } from "../base/controls.js";
import { fill, h, loading, refill, state } from "../base/dom.js";
import { poll } from "../base/poll.js";
import { shortageTable, stepTable, victimTable } from "../base/tables.js";
import { DAY, length, now, seconds, timed } from "../base/time.js";
import { Chart } from "../chart/chart.js";
import { dimensionSelect, dimensionsOf } from "../chart/filters.js";
import { laneKey } from "../chart/summary.js";
import { legend, toolbar } from "../chart/toolbar.js";
import { Viewport } from "../chart/viewport.js";
import { accessList } from "../schedulings/access.js";
import { Hold } from "./hold.js";
import { requestForm } from "./form.js";
import { addHandle, startAt } from "./handle.js";
import { drawMarks } from "./marks.js";
import { nextSteps, headlineOf, headlineText, isTooFew } from "./result.js";
import { questionOf, readRequest, rememberRequest, workflowOf } from "./request.js";

const RESOURCE = /^([\w-]+|\*)\/([\w-]+|\*)$/;

export function bookView({ me, signal }) {
  const content = h("div", loading("resources and workflows"));
  const loaded = new AbortController();
  const onProblem = (problem) =>
    fill(content, state("The resources cannot be listed", `${problem.message}. This page keeps trying.`));
  poll({ signal: AbortSignal.any([signal, loaded.signal]), everyMs: 2000, onProblem }, async () => {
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
  return [heading("Book", "Say what you need, find a time that fits, hold it, and confirm."), content];
}

function desk({ me, signal, resources, workflows }) {
  const request = readRequest();
  request.on ||= (
    resources.find((each) => each.peer_id === me.peer_id && each.kind === "compute") ?? resources[0]
  ).resource;
  request.workflow ||= workflows[0]?.id ?? "";
  request.preempt &&= me.role !== "user";

  const viewport = Viewport.addressed(DAY);
  const hold = new Hold(show);
  const form = requestForm(request, { me, resources, workflows }, change);
  const dimension = dimensionSelect(() => change({}));
  const [text, actions, remarks, details] = [
    h(".text", { role: "status" }),
    h(".actions", { tabindex: -1 }),
    h(".stack"),
    h(".stack"),
  ];
  const resultCard = h("section.card.result", { "aria-label": "Answer" }, text, actions);
  const empty = () => state("No lanes to show", "The instances that the request could use appear here.");
  const moveTo = (start, how) =>
    hold.phase === "looking" && start !== request.start && change({ start }, how);
  const chart = new Chart({
    me,
    signal,
    viewport,
    empty,
    onDraw,
    onPick: (_, time) => moveTo(startAt(time, viewport)),
  });
  const showWindow = addHandle(chart, moveTo);
  let following = !viewport.given; // whether the next answer may pan the view
  let followedLength; // the view zooms by itself only when this length changes
  let phase;

  function change(changes, { dragged } = {}) {
    Object.assign(request, changes);
    if (Object.keys(changes).length) following = !dragged;
    if (following && request.start) viewport.reveal(request.start);
    const workflow = workflowOf(request, workflows);
    const names = [workflow?.steps, workflow?.storage]
      .flat()
      .map((each) => each?.resource)
      .filter((name) => RESOURCE.test(name));
    const filter = names.length
      ? { resources: [...new Set(names)].slice(0, 100).join(), dimension: dimension.value }
      : null;
    if (JSON.stringify(filter) !== JSON.stringify(chart.filter)) Object.assign(chart, { filter }).refresh();
    form.sync();
    rememberRequest(request);
    if (hold.phase === "looking") hold.ask(questionOf(request, workflow));
  }

  function show() {
    const { result, problem, remark, current } = hold;
    const said = headlineOf(hold);
    if (phase !== hold.phase) chart.refresh();
    phase = hold.phase;
    if (following && current && result) follow(timed(result));
    following &&= !current;
    form.disabled = phase !== "looking";
    resultCard.dataset.tone = said.tone;
    refill(text, said, headlineText);
    const stage = { holding: "looking", confirming: "held" }[phase] ?? phase;
    const offers = result && [
      result.available,
      result.next_slot,
      result.earliest_start,
      result.start.slice(0, 13),
      result.revision,
    ];
    refill(actions, [stage, hold.connected, offers, problem?.code], () => nextSteps(hold, moveTo));
    refill(remarks, [remark], () => remark && notice("warn", remark));
    if (result) chart.feature([result.bookings ?? hold.layout ?? [], result.conflicts ?? []].flat());
    chart.draw();
  }

  function follow({ start, end }) {
    viewport.focus = start;
    if (followedLength !== end - start) viewport.suit((followedLength = end - start));
    viewport.reveal(start);
  }

  function onDraw({ width }) {
    const { result, layout, current } = hold;
    const start = (current || !request.start) && result ? seconds(result.start) : (request.start ?? now());
    const end = start + (result ? seconds(result.end) - seconds(result.start) : 0);
    viewport.focus = start;
    showWindow(
      result || request.start ? { start, end, tone: resultCard.dataset.tone, locked: phase !== "looking" } : null,
    );
    drawMarks(chart, width, {
      start,
      layout: result && layout,
      result: phase === "confirmed" ? null : result,
    });
    const victims = result?.victims?.map((each) => ({ ...each, owner: ownerOf(each) }));
    if (phase === "confirmed") refill(details, hold.scheduling, booked);
    else refill(details, result ? { ...result, victims } : null, (found) => found && findings(found));
  }

  /** Planners carry no names, so only one's own bookings have one. */
  function ownerOf(victim) {
    const own = chart.rows.get(laneKey(victim))?.lane.named.find(({ id }) => id === victim.id);
    return own ? `Yours: ${own.name || "Unnamed"}` : `At ${victim.resource.split("/")[0]}`;
  }

  // Each step's button appears where the last one was, so a double click must not take two steps.
  actions.addEventListener("click", (event) => event.detail > 1 && event.stopPropagation(), {
    capture: true,
  });
  signal.addEventListener("abort", () => hold.end());
  dimension.offer(dimensionsOf(resources));
  change({});
  const key = legend("Drag the window, or click a lane", { request: "This request", short: "Shortage" });
  return h(
    ".desk",
    form,
    h(
      ".stack",
      resultCard,
      remarks,
      h(".card.chart", toolbar(viewport, dimension), chart.element, key),
      details,
    ),
  );
}

function findings({ conflicts, victims, bookings, warnings = [], longest_fit_s: fit, status, available }) {
  // The tables say what the shortage warnings say, in the viewer's zone.
  const others = warnings
    .slice(available || ["busy", "unknown"].includes(status) ? 0 : 1)
    .filter((line) => !/ is short of /.test(line) && !(status === "busy" && isTooFew(line)));
  return [
    others.map((line) => notice("warn", line)),
    victims &&
      panel(
        "Who would be evicted",
        h("span.muted", "Nobody is evicted until you confirm"),
        victimTable(victims),
      ),
    conflicts &&
      panel(
        "Shortages",
        fit > 0 && h("span.muted", `From this start it could run for ${length(fit)}`),
        shortageTable(conflicts),
      ),
    bookings && panel("What will be booked", null, stepTable(bookings)),
  ];
}

const booked = (scheduling) => [
  panel("How to get in", null, h(".padded", accessList(scheduling))),
  panel("What is booked", null, stepTable(scheduling.bookings)),
];
