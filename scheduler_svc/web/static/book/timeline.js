// Choosing a start on the timeline, where the request lies over the lanes that it could use.

import { h, state } from "../base/dom.js";
import { DAY, timed } from "../base/time.js";
import { Chart } from "../chart/chart.js";
import { dimensionSelect, dimensionsOf } from "../chart/filters.js";
import { legend, toolbar } from "../chart/toolbar.js";
import { Viewport } from "../chart/viewport.js";
import { addHandle, startAt } from "./handle.js";
import { drawMarks, layoutKeeper } from "./marks.js";
import { questionOf, resourcesOn, workflowOf } from "./request.js";

const RESOURCE = /^([\w-]+|\*)\/([\w-]+|\*)$/;
const MOST_RESOURCES = 100;

/** Returns `{element, update}`. Call `update` when the request or the card has changed. */
export function timeline({ me, signal, resources, workflows }, request, card, change) {
  const viewport = Viewport.addressed(DAY);
  const dimension = dimensionSelect(update);
  const empty = () => state("No lanes to show", "The instances that the request could use appear here.");
  const chart = new Chart({ me, signal, viewport, empty, onDraw, onPick });
  const showWindow = addHandle(chart, moveTo);
  const layoutOf = layoutKeeper(chart.draw);
  const found = () => card.scheduling ?? card.result;
  let seen = JSON.stringify(request);
  let following = !viewport.given; // whether the next answer may pan the view
  let followedLength; // the view zooms by itself only when this length changes
  let booked;

  function moveTo(start, { dragged } = {}) {
    if (card.locked || start === request.start) return;
    if (dragged) [seen, following] = [JSON.stringify({ ...request, start }), false];
    change({ start });
  }

  /** A request for one node also moves to the lane, unless it is there already. */
  function onPick({ lane: { resource, instance } }, time) {
    if (card.locked) return;
    const isThere = found()?.bookings?.some(
      (each) => each.resource === resource && each.instance === instance,
    );
    const isAlone = resources.find((each) => each.resource === request.on)?.instances.length === 1;
    const moves = request.source === "amount" && !(request.nodes > 1) && instance && !isThere && !isAlone;
    change({ start: startAt(time, viewport), ...(moves && { on: resource, instance }) });
  }

  function update() {
    const workflow = workflowOf(request, workflows);
    const names = [workflow?.steps ?? [], workflow?.storage ?? []]
      .flat()
      .flatMap(resourcesFor)
      .filter((name) => RESOURCE.test(name));
    const filter = names.length
      ? { resources: [...new Set(names)].slice(0, MOST_RESOURCES).join(), dimension: dimension.value }
      : null;
    if (JSON.stringify(filter) !== JSON.stringify(chart.filter)) Object.assign(chart, { filter }).refresh();
    const stands = [card.scheduling?.state, card.scheduling?.revision].join();
    if (booked !== stands) chart.refresh();
    booked = stands;

    following ||= seen !== JSON.stringify(request);
    seen = JSON.stringify(request);
    if (following && found() && (card.current || card.scheduling)) follow(windowOf(found()));
    else if (following && request.start) viewport.reveal(request.start);
    if (found()) chart.feature([found().bookings ?? [], found().conflicts ?? []].flat());
    chart.draw();
  }

  /** Of the resources that `*` stands for, only those that have what the step demands. */
  function resourcesFor({ resource, demand = {} }) {
    const has = (each) => Object.keys(demand).every((name) => dimensionsOf([each]).includes(name));
    const able = resource.includes("*") ? resourcesOn(resource, resources).filter(has) : [];
    return able.length ? able.map((each) => each.resource) : [resource];
  }

  function follow({ start, end }) {
    following = false;
    viewport.focus = start;
    if (followedLength !== end - start) viewport.suit((followedLength = end - start));
    viewport.reveal(start);
  }

  /** While an answer is on its way, the last one is drawn at the new start. */
  function onDraw({ width }) {
    const known = found() && windowOf(found());
    const start = known && (card.scheduling || card.current || !request.start) ? known.start : request.start;
    const shift = known ? start - known.start : 0;
    const tone = card.element.dataset.tone;
    if (start) viewport.focus = start;
    showWindow(start ? { start, end: known ? known.end + shift : start, tone, locked: card.locked } : null);
    drawMarks(chart, width, {
      start: known && timed(found()).start + shift,
      layout: layoutOf(questionOf(request, workflows), card),
      result: card.result,
    });
  }

  dimension.offer(dimensionsOf(resources));
  const key = legend("Drag the window, or click a lane", { request: "This request", short: "Shortage" });
  return { element: h(".card.chart", toolbar(viewport, dimension), chart.element, key), update };
}

/** The window of a series is its first time. */
const windowOf = (found) => timed(found.occurrences?.[0] ?? found);
