// The row of several instances: a strip of the heat map, and the button that opens it.

import { amount, count, share } from "../base/amounts.js";
import { h } from "../base/dom.js";
import { icon } from "../base/icons.js";
import { now } from "../base/time.js";
import { paintFold } from "./paint.js";
import { at, markedIn, peak, within } from "./summary.js";
import { describeFold } from "./tooltip.js";

const nameOf = ({ label, name }) => (!label ? name : name ? `${label} ${name}` : `no ${label}`);

export class Fold {
  constructor(fold, onToggle) {
    const { key, label, name, depth, resource } = fold;
    this.key = key;
    this.reading = h("small");
    this.canvas = h("canvas", { role: "img" });
    this.track = h(".track", this.canvas);
    this.button = h(
      "button",
      { type: "button", onclick: () => onToggle(this.fold) },
      icon("right"),
      h(
        "span",
        label && name ? [h("span.muted", `${label} `), h("strong", name)] : h("strong", nameOf(fold)),
      ),
    );
    this.title = depth ? `${resource}, ${nameOf(fold)}` : resource;
    this.element = h(
      `.lane.fold.${depth ? "inner" : ""}`,
      { style: { "--depth": depth } },
      h(".label", this.button, this.reading),
      this.track,
    );
  }

  update(fold, viewport) {
    const { depth, dimension, total, instances } = (this.fold = fold);
    const inView = within(fold.cells, viewport.from, viewport.to);
    const [highest, own] = [peak(inView, (cell) => cell.taken), peak(inView, (cell) => cell.own)];
    const present = at(inView, now()).length > 0 && fold.taken_now != null;
    const [ofAll, ofOwn] = present ? [fold.taken_now, fold.own_now] : [highest, own];
    const used = `${present ? "" : "peak "}${Math.round((100 * (fold.whose ? ofOwn : ofAll)) / (total || 1))}%`;
    const name = `${this.title}, ${count(instances, "instance")}`;
    this.reading.textContent = depth
      ? used
      : `${count(instances, "instance")} · ${used}${present ? " now" : ""}`;
    Object.assign(this.button, { ariaExpanded: fold.open, ariaLabel: name, title: name });
    this.element.classList.toggle("stale", !fold.fresh);
    const facts = [
      `${this.title}: up to ${share(dimension, highest, total)} taken`,
      own && `${fold.whose ?? "yours"} ${amount(dimension, own)}`,
      ...markedIn(fold.marks, viewport).map(({ name, most }) => `${name} on ${count(most, "instance")}`),
    ];
    this.canvas.ariaLabel = facts.filter(Boolean).join(", ");
  }

  describe(time) {
    return describeFold(this.title, this.fold, time);
  }

  draw(size, viewport) {
    paintFold(this.canvas, size, this.fold, viewport);
  }
}
