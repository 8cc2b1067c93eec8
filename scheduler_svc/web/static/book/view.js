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
import { holdCard } from "./card.js";
import { requestForm } from "./form.js";
import { addHandle, startAt } from "./handle.js";
import { drawMarks, layoutKeeper } from "./marks.js";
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
  const card = holdCard({ me, signal, onChange: show, moveTo: (start) => moveTo(start) });
  const form = requestForm(request, { me, resources, workflows }, change);
  const dimension = dimensionSelect(() => change({}));
  const details = h(".stack");
  const empty = () => state("No lanes to show", "The instances that the request could use appear here.");
  const moveTo = (start, how) => !card.locked && start !== request.start && change({ start }, how);
  const chart = new Chart({
    me,
    signal,
    viewport,
    empty,
    onDraw,
    onPick: (_, time) => moveTo(startAt(time, viewport)),
  });
  const layoutOf = layoutKeeper(chart.draw);
  const showWindow = addHandle(chart, moveTo);
  let following = !viewport.given; // whether the next answer may pan the view
  let followedLength; // the view zooms by itself only when this length changes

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
    card.ask(questionOf(request, workflow));
  }

  function show() {
    const found = card.scheduling ?? card.result;
    if (following && found) follow(timed(found));
    following &&= !card.current;
    form.disabled = card.locked;
    if (found) chart.feature([found.bookings ?? [], found.conflicts ?? []].flat());
    refill(
      details,
      found?.bookings ?? [],
      (all) => all.length > 0 && panel("What will be booked", null, stepTable(all)),
    );
    chart.draw();
  }

  function follow({ start, end }) {
    viewport.focus = start;
    if (followedLength !== end - start) viewport.suit((followedLength = end - start));
    viewport.reveal(start);
  }

  function onDraw({ width }) {
    const found = card.scheduling ?? card.result;
    const { start, end } = found ? timed(found) : {};
    showWindow(found && { start, end, tone: card.element.dataset.tone, locked: card.locked });
    const layout = layoutOf(questionOf(request, workflowOf(request, workflows)), card);
    drawMarks(chart, width, { start, layout, result: card.result });
  }

  dimension.offer(dimensionsOf(resources));
  change({});
  const key = legend("Drag the window, or click a lane", { request: "This request", short: "Shortage" });
  return h(
    ".desk",
    form,
    h(
      ".stack",
      card.element,
      h(".card.chart", toolbar(viewport, dimension), chart.element, key),
      card.details,
      details,
    ),
  );
}
