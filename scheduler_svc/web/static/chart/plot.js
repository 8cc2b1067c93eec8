// Rows against time, kept current. Only the rows on the screen are drawn.

import { all } from "../base/api.js";
import { badge } from "../base/controls.js";
import { fill, h, loading, percent, refill, state } from "../base/dom.js";
import { poll } from "../base/poll.js";
import { ZONE, clock, length, now } from "../base/time.js";
import { axisLabels, ticksOf } from "./axis.js";
import { addGestures } from "./gestures.js";
import { position } from "./tooltip.js";

const EVERY_MS = 2000;
const SETTLE_MS = 200;
const DRIFT = 0.15; // by which the view may be panned or zoomed before its rows are fetched again

export const freshness = ({ fresh, age_s }) =>
  fresh
    ? badge("Live", "good", "yes")
    : badge(`Stale: last heard ${length(age_s, 1)} ago`, "warn", "warning");

/**
 * A subclass gives `fetch(width)`, for `{items, more}`, and `rowFor(item)`. An item has a `key` and a
 * `resource`. Its `footer()` says that there are `more`, and `unlisted(item)` that a resource has more.
 */
export class Plot {
  rows = new Map();
  #onScreen = new Set();
  #headings = new Map();
  #fetched; // the view for which the rows were last asked

  /**
   * `filter` has query parameters, and `onPick` gets a clicked row and time. `empty` fills a plot without
   * rows, and `wayOut` gives what to offer when the service refuses the filter.
   */
  constructor({ me, signal, viewport, filter, empty, wayOut, onPick, onDraw }) {
    Object.assign(this, { me, viewport, filter, empty, onDraw });
    this.scale = h(".scale", { "aria-hidden": true });
    this.axis = h(".track", this.scale);
    this.body = h(".rows", loading("the timeline"));
    this.past = h(".past");
    this.nowLabel = h(".now", { "aria-hidden": true });
    this.veil = h(".veil", this.past);
    this.tip = h(".tooltip", { hidden: true });
    this.axis.append(this.nowLabel);
    const label = "Timeline. Arrow keys pan, plus and minus zoom, and Home goes to now";
    const corner = h(".label", h("small", `Times in ${ZONE.replaceAll("_", " ")}`));
    this.element = h(
      ".plot",
      { tabindex: 0, role: "group", "aria-label": label },
      h(".axis", corner, this.axis),
      this.body,
      this.veil,
      this.tip,
    );

    const onProblem = (problem) =>
      problem.status && this.#showInstead(state("The timeline cannot be shown", problem.message, wayOut?.()));
    this.refresh = poll({ signal, everyMs: EVERY_MS, onProblem }, () => this.#update());
    this.#observe(signal);
    this.#listen(onPick);
  }

  placeOf = (event) => {
    const { left, width } = this.axis.getBoundingClientRect();
    return (event.clientX - left) / width;
  };

  draw = () => {
    this.frame ??= requestAnimationFrame(() => {
      this.frame = null;
      const { viewport } = this;
      const rows = [...this.rows.values()].filter((row) => this.#onScreen.has(row.element));
      const [width, heights] = [this.axis.clientWidth, rows.map((row) => row.track.clientHeight)];
      const ticks = ticksOf(viewport, width);
      const present = viewport.place(now());
      fill(this.scale, axisLabels(viewport, width, ticks));
      this.past.style.width = percent(Math.min(1.01, Math.max(0, present)));
      this.past.hidden = present < 0;
      this.nowLabel.style.left = percent(present);
      this.nowLabel.textContent = clock(now());
      rows.forEach((row, index) => row.draw({ width, height: heights[index] }, viewport, ticks));
      this.onDraw?.({ width, height: heights[0] });
    });
  };

  #view() {
    const { from, span } = this.viewport;
    return { from, span, width: this.axis.clientWidth };
  }

  #hasDrifted() {
    const [was, is] = [this.#fetched, this.#view()];
    if (!was) return true;
    const changes = [(is.from - was.from) / is.span, is.span / was.span - 1, is.width / was.width - 1];
    return changes.some((change) => Math.abs(change) > DRIFT);
  }

  #observe(signal) {
    let settling;
    const settled = () => {
      settling = null;
      if (this.#hasDrifted()) this.refresh();
    };
    const moved = () => {
      this.draw();
      settling ??= setTimeout(settled, SETTLE_MS);
    };
    const note = ({ target, isIntersecting }) => this.#onScreen[isIntersecting ? "add" : "delete"](target);
    const resized = new ResizeObserver(moved);
    this.sight = new IntersectionObserver((entries) => (entries.forEach(note), this.draw()), {
      rootMargin: "25%",
    });
    resized.observe(this.axis);
    this.viewport.addEventListener("change", moved);
    addEventListener("theme", this.draw, { signal });
    signal.addEventListener("abort", () => [resized, this.sight].forEach((each) => each.disconnect()));
  }

  #listen(onPick) {
    const { element, viewport, tip } = this;
    const rowOf = ({ target }) => [...this.rows.values()].find((row) => row.track.contains(target));
    const timeOf = (event) => viewport.timeAt(this.placeOf(event));
    const point = (event) => {
      const row = event.type === "pointermove" && !event.buttons && rowOf(event);
      tip.hidden = !row;
      if (row) position(fill(tip, row.describe(timeOf(event))), event);
    };
    for (const type of ["pointermove", "pointerleave", "pointerdown", "keydown"])
      element.addEventListener(type, point);
    addGestures(
      element,
      viewport,
      this.placeOf,
      (event) => rowOf(event) && onPick?.(rowOf(event), timeOf(event)),
    );
  }

  async #update() {
    const { filter } = this;
    if (!filter) return this.#showInstead(this.empty());
    this.#fetched = this.#view();
    const [{ items, more }, peers] = await Promise.all([this.fetch(this.#fetched.width), all("v1/peers")]);
    if (filter !== this.filter) return;
    if (!items.length) return this.#showInstead(this.empty());
    this.#arrange(items, more);
    for (const peer of peers.filter((each) => this.#headings.has(each.peer_id)))
      refill(this.#headings.get(peer.peer_id), peer.fresh || length(peer.age_s, 1), () => [
        h("h2", peer.peer_id),
        peer.peer_id === this.me.peer_id ? badge("This site") : freshness(peer),
      ]);
    for (const item of items) this.rows.get(item.key).update(item, this.viewport);
    this.draw();
  }

  /** Rows that stay are kept, so that they do not blink when others come or go. */
  #arrange(items, more) {
    const places = items.map(({ key, depth, unlisted }) => [key, depth, unlisted]);
    const focused = document.activeElement;
    refill(this.body, [places, more], () => {
      const isHome = ([peer]) => peer === this.me.peer_id;
      const byPeer = [...Map.groupBy(items, (item) => item.resource.split("/")[0])].sort(
        (a, b) => isHome(b) - isHome(a),
      );
      this.sight.disconnect();
      this.#onScreen.clear();
      this.rows = new Map(items.map((item) => [item.key, this.rows.get(item.key) ?? this.rowFor(item)]));
      this.#headings = new Map(byPeer.map(([peer]) => [peer, h("header.peer")]));
      for (const row of this.rows.values()) this.sight.observe(row.element);
      this.element.style.setProperty("--lanes", items.length);
      return [
        byPeer.map(([peer, each]) =>
          h(
            "section",
            { "aria-label": peer },
            this.#headings.get(peer),
            [...Map.groupBy(each, (item) => item.resource).values()].map((own) => [
              own.map((item) => this.rows.get(item.key).element),
              own[0].unlisted > 0 && this.unlisted(own[0]),
            ]),
          ),
        ),
        more && this.footer(),
      ];
    });
    if (this.body.contains(focused)) focused.focus({ preventScroll: true }); // a row loses it when it is moved
  }

  #showInstead(message) {
    this.rows = new Map();
    refill(this.body, message.textContent, () => message);
  }
}
