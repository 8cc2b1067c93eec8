// The Timeline view.

import { link, navigate } from "../base/address.js";
import { button, heading } from "../base/controls.js";
import { fill, h, state } from "../base/dom.js";
import { icon } from "../base/icons.js";
import { DAY, MINUTE, iso, now, snap } from "../base/time.js";
import { heatmapFilters } from "./filters.js";
import { Heatmap } from "./heatmap.js";
import { whoseIn } from "./summary.js";
import { legend, toolbar } from "./toolbar.js";
import { Viewport } from "./viewport.js";

const HINT = "Drag to pan · Ctrl and scroll to zoom · Click a lane to book it";

export function timelineView({ me, signal }) {
  const viewport = Viewport.addressed(innerWidth < 720 ? DAY : 3 * DAY);
  const key = h("div");
  const filters = heatmapFilters(signal, () => {
    Object.assign(chart, { filter: filters.values() }).refresh();
    explain();
  });

  function explain() {
    const whose = whoseIn(filters.values());
    const kinds = {
      ...(whose && { own: `Of ${whose}`, "own-hold": `Holds of ${whose}` }),
      outside: "The cluster’s own jobs",
      at_risk: "At risk",
      [whose ? "own-heat" : "heat"]: "Folded: idle to full",
    };
    fill(key, legend(HINT, kinds));
  }

  const wayOut = () => filters.narrows() && button("Show all instances", filters.clear);

  function empty() {
    if (filters.narrows()) {
      const { peer, where, instances } = filters.values();
      const whose = whoseIn(filters.values());
      let why = `${peer} offers nothing.`;
      if (where || instances) why = "Write each label and id in full, as in rack=r1.";
      if (whose) why = `None has a booking of ${whose} that you may see.`;
      return state("No instance matches the filters", why, wayOut());
    }
    if (me.role !== "admin") return state("No resources yet", "Ask an admin of this site to add one.");
    const add = h("a.button.primary", { href: link("site") }, "Add a resource");
    return state("No resources yet", "Describe what this site offers, and it shows up here.", add);
  }

  function onPick({ lane, fold }, time) {
    if (fold) return chart.toggle(fold);
    const start = snap(time, 15 * MINUTE);
    navigate(
      link("book", { on: lane.resource, instance: lane.instance, start: start > now() ? iso(start) : null }),
    );
  }

  const chart = new Heatmap({ me, signal, viewport, filter: filters.values(), empty, wayOut, onPick });
  explain();

  return [
    heading(
      "Timeline",
      "What is booked, and when. A cluster is folded into a heat map, which opens down to each node.",
      h("a.button.primary", { href: link("book") }, icon("plus"), "New booking"),
    ),
    h(".card.chart", toolbar(viewport, filters.showing, filters.opener), filters.bar, chart.element, key),
  ];
}
