// Lanes against time, kept current. Only the rows on the screen are drawn.

import { all } from "../base/api.js";
import { count } from "../base/amounts.js";
import { badge, button } from "../base/controls.js";
import { fill, h, loading, percent, refill, state } from "../base/dom.js";
import { poll } from "../base/poll.js";
import { ZONE, clock, length, now } from "../base/time.js";
import { axisLabels, ticksOf } from "./axis.js";
import { addGestures } from "./gestures.js";
import { Row } from "./row.js";
import { fetchLanes, laneKey } from "./summary.js";
import { describe, position } from "./tooltip.js";

const EVERY_MS = 2000;
const SETTLE_MS = 200;
const LANES = 100; // at first, and with each "Show more"
const PER_RESOURCE = 16; // at first, so that a cluster leaves room for the other resources
const MOST_PER_RESOURCE = 1000;

export const freshness = ({ fresh, age_s }) =>
  fresh
    ? badge("Live", "good", "yes")
    : badge(`Stale: last heard ${length(age_s, 1)} ago`, "warn", "warning");

export class Chart {
  rows = new Map();
  #onScreen = new Set();
  #headings = new Map();
  #most = LANES;
  #perResource = PER_RESOURCE;
  #featured = "";

  /** `filter` has the timeline's query parameters. `onPick` gets a clicked row and time, and `empty` fills a chart without lanes. */
  constructor({ me, signal, viewport, filter, linked, empty, onPick, onDraw }) {
    Object.assign(this, { me, viewport, filter, linked, empty, onDraw });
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
      problem.status && this.#showInstead(state("The timeline cannot be shown", problem.message));
    this.refresh = poll({ signal, everyMs: EVERY_MS, onProblem }, () => this.#fetch());
    this.#observe(signal);
    this.#listen(onPick);
  }

  /** Of a cluster, the lanes of these bookings or shortages are among those shown. */
  feature(places) {
    const ids = [...new Set(places.map((each) => each.instance))].filter(Boolean).slice(0, LANES).sort().join();
    if (ids === this.#featured) return;
    this.#featured = ids;
    if ([...this.rows.values()].some((row) => row.lane.unlisted)) this.refresh();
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
      const size = { width: this.axis.clientWidth, height: rows[0]?.track.clientHeight };
      const ticks = ticksOf(viewport, size.width);
      const present = viewport.place(now());
      fill(this.scale, axisLabels(viewport, size.width, ticks));
      this.past.style.width = percent(Math.min(1.01, Math.max(0, present)));
      this.past.hidden = present < 0;
      this.nowLabel.style.left = percent(present);
      this.nowLabel.textContent = clock(now());
      for (const row of rows) row.draw(size, viewport, ticks);
      this.onDraw?.(size);
    });
  };

  #observe(signal) {
    let settling;
    const moved = () => {
      this.draw();
      settling ??= setTimeout(() => ((settling = null), this.refresh()), SETTLE_MS);
    };
    const note = ({ target, isIntersecting }) => this.#onScreen[isIntersecting ? "add" : "delete"](target);
    const resized = new ResizeObserver(moved);
    this.sight = new IntersectionObserver((entries) => (entries.forEach(note), this.draw()), {
      rootMargin: "100%",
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
      if (row) position(fill(tip, describe(row, timeOf(event))), event);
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

  async #fetch() {
    const { filter } = this;
    if (!filter) return this.#showInstead(this.empty());
    const some = !filter.instances && { instances: this.#featured, per_resource: this.#perResource };
    const [{ lanes, more }, peers] = await Promise.all([
      fetchLanes(this.viewport, this.axis.clientWidth, { ...filter, ...some }, this.#most),
      all("v1/peers"),
    ]);
    if (filter !== this.filter) return;
    if (!lanes.length) return this.#showInstead(this.empty());
    this.#arrange(lanes, more);
    for (const peer of peers.filter((each) => this.#headings.has(each.peer_id)))
      refill(this.#headings.get(peer.peer_id), peer.fresh || length(peer.age_s, 1), () => [
        h("h2", peer.peer_id),
        peer.peer_id === this.me.peer_id ? badge("This site") : freshness(peer),
      ]);
    for (const lane of lanes) this.rows.get(laneKey(lane)).update(lane, this.viewport);
    this.draw();
  }

  #arrange(lanes, more) {
    const showMore = () => ((this.#most += LANES), this.refresh());
    const widen = () => {
      this.#perResource = Math.min(MOST_PER_RESOURCE, this.#perResource + LANES);
      showMore();
    };
    const rest = ({ resource, unlisted }) =>
      unlisted &&
      h(
        ".more.unlisted",
        h("span.muted", `${resource} has ${count(unlisted, "more instance")} `),
        this.#perResource < MOST_PER_RESOURCE && button("Show more", widen, { kind: "small" }),
      );
    refill(this.body, [lanes.map((lane) => [laneKey(lane), lane.unlisted]), more], () => {
      const isHome = ([peer]) => peer === this.me.peer_id;
      const byPeer = [...Map.groupBy(lanes, (lane) => lane.resource.split("/")[0])].sort(
        (a, b) => isHome(b) - isHome(a),
      );
      this.sight.disconnect();
      this.#onScreen.clear();
      this.rows = new Map(lanes.map((lane) => [laneKey(lane), new Row(lane, this.linked)]));
      this.#headings = new Map(byPeer.map(([peer]) => [peer, h("header.peer")]));
      for (const row of this.rows.values()) this.sight.observe(row.element);
      this.element.style.setProperty("--lanes", lanes.length);
      return [
        byPeer.map(([peer, each]) =>
          h(
            "section",
            { "aria-label": peer },
            this.#headings.get(peer),
            [...Map.groupBy(each, (lane) => lane.resource).values()].map((own) => [
              own.map((lane) => this.rows.get(laneKey(lane)).element),
              rest(own[0]),
            ]),
          ),
        ),
        more && h(".more", button("Show more instances", showMore)),
      ];
    });
  }

  #showInstead(message) {
    this.rows = new Map();
    refill(this.body, message.textContent, () => message);
  }
}
