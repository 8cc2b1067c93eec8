// The peers that this one knows, and how current its picture of each is.

import { count } from "../base/amounts.js";
import { all } from "../base/api.js";
import { badge } from "../base/controls.js";
import { h } from "../base/dom.js";
import { length } from "../base/time.js";
import { freshness } from "../chart/chart.js";
import { livePanel } from "./live.js";

function peerCard(peer, offered, home) {
  const instances = offered.reduce((total, each) => total + each.instances.length, 0);
  return h(
    `.card.peer-card.${peer.fresh ? "" : "stale"}`,
    h(".titled", h("h3", peer.peer_id), home ? badge("This site") : freshness(peer)),
    h("p", `${count(offered.length, "resource")}, ${count(instances, "instance")}`),
    h(
      "p.muted",
      peer.fresh
        ? `Update ${peer.seq}${home ? "" : `, heard ${length(peer.age_s, 1)} ago`}`
        : "Check that it runs, and that both sites reach NATS.",
    ),
  );
}

export function peerPanel(me, signal) {
  const isHome = (peer) => peer.peer_id === me.peer_id;
  const load = () => Promise.all([all("v1/peers"), all("v1/resources")]);
  const render = ([peers, resources]) =>
    h(
      ".peers.padded",
      peers
        .toSorted((a, b) => isHome(b) - isHome(a))
        .map((peer) =>
          peerCard(
            peer,
            resources.filter((each) => each.peer_id === peer.peer_id),
            isHome(peer),
          ),
        ),
    );
  return livePanel({ title: "Peers", what: "the peers", signal, everyMs: 5000, load, render });
}
