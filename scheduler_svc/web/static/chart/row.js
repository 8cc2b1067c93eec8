// One instance's row: its label, its canvas, and a layer for a view's own marks.

import { link } from "../base/address.js";
import { amount, share } from "../base/amounts.js";
import { h } from "../base/dom.js";
import { now } from "../base/time.js";
import { paintLane } from "./paint.js";
import { stack } from "./stack.js";
import { at, markedIn, peak, within } from "./summary.js";
import { describeLane } from "./tooltip.js";

export class Row {
  constructor(lane, { linked } = {}) {
    const name = [h("span.muted.resource", `${lane.resource.split("/")[1]} / `), h("strong", lane.instance)];
    const href = link("book", { on: lane.resource, instance: lane.instance });
    this.key = lane.key;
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
    this.element.classList.toggle("inner", lane.depth > 0);
    this.element.style.setProperty("--depth", lane.depth ?? 0);
    this.#sumUp(viewport);
  }

  /** The words for what is in view, which a screen reader needs of every row. */
  #sumUp(viewport) {
    const { dimension, total, runs, closed, marks, whose } = this.lane;
    const inView = within(runs, viewport.from, viewport.to);
    const taken = peak(inView, (run) => run.taken);
    const own = peak(inView, (run) => run.ownFirm);
    const held = peak(inView, (run) => run.taken - run.others + run.own - run.ownFirm);
    const highest = share(dimension, taken, total);
    const [present] = at(inView, now());
    this.reading.textContent = present ? `${share(dimension, present.taken, total)} now` : `peak ${highest}`;
    const facts = [
      `${this.key}: up to ${highest} taken`,
      own && `${whose ?? "yours"} ${amount(dimension, own)}`,
      held && `on hold ${amount(dimension, held)}`,
      within(closed, viewport.from, viewport.to).length && "with maintenance",
      ...markedIn(marks, viewport).map(({ name }) => `with ${name}`),
    ];
    this.canvas.ariaLabel = facts.filter(Boolean).join(", ");
  }

  describe(time) {
    return describeLane(this, time);
  }

  draw(size, viewport, ticks) {
    paintLane(this.canvas, size, this.lane, this.named, viewport, ticks);
  }
}
