// The Timeline view.

import { link, navigate, parameters, remember } from "../base/address.js";
import { all } from "../base/api.js";
import { heading, input } from "../base/controls.js";
import { h, state } from "../base/dom.js";
import { icon } from "../base/icons.js";
import { poll } from "../base/poll.js";
import { DAY, MINUTE, iso, now, snap } from "../base/time.js";
import { Chart } from "./chart.js";
import { addressedSelect, dimensionSelect, dimensionsOf } from "./filters.js";
import { legend, toolbar } from "./toolbar.js";
import { Viewport } from "./viewport.js";

export function timelineView({ me, signal }) {
  const viewport = Viewport.addressed(innerWidth < 720 ? DAY : 3 * DAY);
  const filter = () => ({ dimension: dimension.value, peer: peer.value, instances: instances.value.trim() });
  const refilter = () => Object.assign(chart, { filter: filter() }).refresh();
  const dimension = dimensionSelect(refilter);
  const peer = addressedSelect("peer", "Peer", "All peers", String, refilter);
  const instances = input({
    value: parameters().instances ?? "",
    "aria-label": "Instances",
    placeholder: "Instances, as in g[01-16]",
    onchange: () => (remember({ instances: instances.value }), refilter()),
  });

  function empty() {
    if (instances.value.trim()) return state("No such instance", "Give whole ids, or a range of them.");
    if (peer.value) return state(`${peer.value} offers nothing`, "Choose another peer above.");
    if (me.role !== "admin") return state("No resources yet", "Ask an admin of this site to add one.");
    const add = h("a.button.primary", { href: link("site") }, "Add a resource");
    return state("No resources yet", "Describe what this site offers, and it shows up here.", add);
  }

  function onPick({ lane }, time) {
    const start = snap(time, 15 * MINUTE);
    navigate(
      link("book", { on: lane.resource, instance: lane.instance, start: start > now() ? iso(start) : null }),
    );
  }

  const chart = new Chart({ me, signal, viewport, filter: filter(), linked: true, empty, onPick });
  poll({ signal, everyMs: 10_000 }, async () => {
    const resources = await all("v1/resources");
    dimension.offer(dimensionsOf(resources));
    peer.offer(resources.map((each) => each.peer_id));
  });

  return [
    heading(
      "Timeline",
      "What is booked on every instance. A lane’s full height is its capacity.",
      h("a.button.primary", { href: link("book") }, icon("plus"), "New booking"),
    ),
    h(
      ".card.chart",
      toolbar(viewport, instances, peer, dimension),
      chart.element,
      legend("Drag to pan · Ctrl and scroll to zoom · Click a lane to book it"),
    ),
  ];
}
