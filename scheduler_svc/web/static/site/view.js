// The Site view, for admins.

import { count } from "../base/amounts.js";
import { all } from "../base/api.js";
import { badge, button, heading, notice, panel } from "../base/controls.js";
import { h, loading, refill } from "../base/dom.js";
import { poll } from "../base/poll.js";
import { length } from "../base/time.js";
import { freshness } from "../chart/chart.js";
import { backendTable } from "./backends.js";
import { editMaintenance, maintenanceTable } from "./maintenance.js";
import { poolTables } from "./pools.js";
import { editQuota, quotaTable } from "./quotas.js";
import { editResource, resourceTable } from "./resources.js";
import { usagePanel } from "./usage.js";

export function siteView({ me, signal }) {
  const [peers, resources, maintenance, quotas, backends, pools] = [
    "peers",
    "resources",
    "maintenance",
    "quotas",
    "back ends",
    "pools",
  ].map((what) => h("div", loading(what)));
  const trouble = h("div");
  const homeFirst = (a, b) => (b.peer_id === me.peer_id) - (a.peer_id === me.peer_id);
  let site;

  const onProblem = (problem) =>
    problem.status && refill(trouble, problem.message, (text) => notice("bad", text));
  const refresh = poll({ signal, everyMs: 2000, onProblem }, async () => {
    const lists = [
      "peers",
      "resources",
      "maintenance",
      "quotas",
      "backends",
      ...(me.nomad ? ["environments", "provisioners"] : []),
    ];
    const found = Object.fromEntries(
      await Promise.all(lists.map(async (name) => [name, await all(`v1/${name}`)])),
    );
    site = { ...found, resources: found.resources.filter((each) => each.peer_id === me.peer_id) };
    refill(trouble, null, () => null);
    refill(peers, [found.peers, found.resources], () =>
      found.peers.toSorted(homeFirst).map((peer) => peerCard(peer, found.resources, me)),
    );
    refill(resources, site.resources, () => resourceTable(site, refresh));
    refill(maintenance, [site.maintenance, site.resources], () => maintenanceTable(site, refresh));
    refill(quotas, [site.quotas, site.resources], () => quotaTable(site, refresh));
    refill(backends, site.backends, () => backendTable(site));
    refill(pools, [site.environments, site.provisioners], () => poolTables(site));
  });

  const add = (label, edit) => button(label, () => site && edit(site, refresh), { symbol: "plus" });
  peers.classList.add("peers");
  return [
    heading("Site", `What ${me.peer_id} offers, to whom, and how much of it is used.`),
    h(
      ".stack",
      trouble,
      h("section", { "aria-label": "Peers" }, peers),
      usagePanel(signal),
      panel("Resources", add("Add a resource", editResource), resources),
      h(
        ".columns",
        panel("Maintenance", add("Plan maintenance", editMaintenance), maintenance),
        panel("Quotas", add("Add a quota", editQuota), quotas),
      ),
      panel("Back ends", null, backends),
      panel("Nomad pools", null, pools),
    ),
  ];
}

function peerCard(peer, resources, me) {
  const offered = resources.filter((each) => each.peer_id === peer.peer_id);
  const instances = offered.reduce((total, each) => total + each.instances.length, 0);
  const home = peer.peer_id === me.peer_id;
  return h(
    `.card.peer-card.${peer.fresh ? "" : "stale"}`,
    h(".titled", h("h2", peer.peer_id), home ? badge("This site") : freshness(peer)),
    h("p", `${count(offered.length, "resource")}, ${count(instances, "instance")}`),
    h(
      "p.muted",
      peer.fresh
        ? `Update ${peer.seq}${home ? "" : `, heard ${length(peer.age_s, 1)} ago`}`
        : "Check that it runs, and that both sites reach NATS.",
    ),
  );
}
