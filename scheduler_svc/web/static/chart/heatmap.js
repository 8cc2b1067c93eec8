// The whole fleet, folded by the service. What is open is in the address.

import { parameters, remember } from "../base/address.js";
import { button } from "../base/controls.js";
import { h } from "../base/dom.js";
import { Fold } from "./fold.js";
import { Plot } from "./plot.js";
import { Row } from "./row.js";
import { fetchHeatmap } from "./summary.js";

const ROWS = 200; // at first, and with each "Show more"

const keysIn = (text = "") => new Set(text.split(",").filter(Boolean));

/** Its `filter` has the heat map's query parameters. */
export class Heatmap extends Plot {
  #most = ROWS;
  #open = keysIn(parameters().open);
  #closed = keysIn(parameters().closed);

  /** Only a resource can be open by itself, so only of those need it be remembered that they are closed. */
  toggle({ key, depth, open }) {
    this.#open[open ? "delete" : "add"](key);
    if (!depth) this.#closed[open ? "add" : "delete"](key);
    remember(this.#folds());
    this.refresh();
  }

  fetch(width) {
    return fetchHeatmap(this.viewport, width, { ...this.filter, ...this.#folds() }, this.#most);
  }

  rowFor(item) {
    return item.runs ? new Row(item, { linked: true }) : new Fold(item, (fold) => this.toggle(fold));
  }

  footer() {
    const showMore = () => ((this.#most += ROWS), this.refresh());
    return h(
      ".more",
      h("span.muted", `These are the first ${this.#most} rows. `),
      button("Show more", showMore),
    );
  }

  #folds() {
    return { open: [...this.#open].join(), closed: [...this.#closed].join() };
  }
}
