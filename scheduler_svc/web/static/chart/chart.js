// A plain lane for each instance of some resources.

import { count } from "../base/amounts.js";
import { button } from "../base/controls.js";
import { h } from "../base/dom.js";
import { Plot } from "./plot.js";
import { Row } from "./row.js";
import { fetchLanes } from "./summary.js";

export { freshness } from "./plot.js";

const LANES = 100; // at first, and with each "Show more"
const PER_RESOURCE = 16; // at first, so that a cluster leaves room for the other resources
const MOST_PER_RESOURCE = 1000;

/** Its `filter` has the timeline's query parameters. */
export class Chart extends Plot {
  #most = LANES;
  #perResource = PER_RESOURCE;
  #featured = "";

  /** Of a cluster, the lanes of these bookings or shortages are among those shown. */
  feature(places) {
    const ids = [...new Set(places.map((each) => each.instance))]
      .filter(Boolean)
      .slice(0, LANES)
      .sort()
      .join();
    if (ids === this.#featured) return;
    this.#featured = ids;
    if ([...this.rows.values()].some((row) => row.lane.unlisted)) this.refresh();
  }

  fetch(width) {
    const some = !this.filter.instances && { instances: this.#featured, per_resource: this.#perResource };
    return fetchLanes(this.viewport, width, { ...this.filter, ...some }, this.#most);
  }

  rowFor(lane) {
    return new Row(lane);
  }

  footer() {
    return h(
      ".more",
      button("Show more instances", () => this.#showMore()),
    );
  }

  unlisted({ resource, unlisted }) {
    const widen = () => {
      this.#perResource = Math.min(MOST_PER_RESOURCE, this.#perResource + LANES);
      this.#showMore();
    };
    return h(
      ".more.unlisted",
      h("span.muted", `${resource} has ${count(unlisted, "more instance")} `),
      this.#perResource < MOST_PER_RESOURCE && button("Show more", widen, { kind: "small" }),
    );
  }

  #showMore() {
    this.#most += LANES;
    this.refresh();
  }
}
