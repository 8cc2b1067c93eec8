// One instance's row: its label, its canvas, and a layer for a view's own marks.

import { link } from "../base/address.js";
import { amount, share } from "../base/amounts.js";
import { h } from "../base/dom.js";
import { now } from "../base/time.js";
import { stack } from "./stack.js";
import { paint } from "./paint.js";
import { at, laneKey, within } from "./summary.js";

export class Row {
  constructor(lane, linked) {
    const name = [h("span.muted", `${lane.resource.split("/")[1]} / `), h("strong", lane.instance)];
    const href = link("book", { on: lane.resource, instance: lane.instance });
    this.key = laneKey(lane);
    this.reading = h("small");
    this.canvas = h("canvas", { role: "img" });
    this.marks = h(".marks");
    this.track = h(".track", this.canvas, this.marks);
    const title = linked
      ? h("a", { href, title: `Book ${this.key}` }, name)
      : h("span", { title: this.key }, name);
    this.element = h(".lane", h(".label", title, this.reading), this.track);
  }

  update(lane, viewport) {
    this.lane = lane;
    this.named = stack(lane.named, lane.dimension);
    this.element.classList.toggle("stale", !lane.fresh);
    this.#describe(viewport);
  }

  /** The words for what is in view, which a screen reader needs of every row. */
  #describe(viewport) {
    const { dimension, total, runs, closed } = this.lane;
    const inView = within(runs, viewport.from, viewport.to);
    const peak = (of) => Math.max(0, ...inView.map(of));
    const highest = share(
      dimension,
      peak((run) => run.taken),
      total,
    );
    const [present] = at(inView, now());
    this.reading.textContent = present ? `${share(dimension, present.taken, total)} now` : `peak ${highest}`;
    const held = peak((run) => run.taken - run.others + run.own - run.ownFirm);
    const facts = [
      `${this.key}: up to ${highest} taken`,
      peak((run) => run.ownFirm) &&
        `yours ${amount(
          dimension,
          peak((run) => run.ownFirm),
        )}`,
      held && `on hold ${amount(dimension, held)}`,
      within(closed, viewport.from, viewport.to).length && "with maintenance",
    ];
    this.canvas.ariaLabel = facts.filter(Boolean).join(", ");
  }

  draw(size, viewport, ticks) {
    paint(this.canvas, size, this.lane, this.named, viewport, ticks);
  }
}
