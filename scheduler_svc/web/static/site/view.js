// The Site view, for admins. Each section has its own address, and loads only what it shows.

import { link, parameters } from "../base/address.js";
import { heading } from "../base/controls.js";
import { h } from "../base/dom.js";
import { backendPanel } from "./backends.js";
import { chargePanel } from "./charges.js";
import { itemPanel } from "./items.js";
import { maintenance } from "./maintenance.js";
import { notifications } from "./notifications.js";
import { peerPanel } from "./peers.js";
import { poolPanel } from "./pools.js";
import { partnerships, tariffs } from "./prices.js";
import { quotas } from "./quotas.js";
import { resources } from "./resources.js";
import { usagePanel } from "./usage.js";

const lists =
  (...kinds) =>
  (me, signal) =>
    kinds.map((kind) => itemPanel(kind(me), signal));

const SECTIONS = [
  { tab: null, title: "Overview", panels: (me, signal) => [peerPanel(me, signal), usagePanel(signal)] },
  { tab: "resources", title: "Resources", panels: lists(resources) },
  { tab: "maintenance", title: "Maintenance", panels: lists(maintenance) },
  { tab: "prices", title: "Prices", panels: lists(tariffs, partnerships) },
  { tab: "quotas", title: "Quotas", panels: lists(quotas) },
  { tab: "charges", title: "Charges", panels: (me, signal) => chargePanel(signal) },
  { tab: "notifications", title: "Notifications", panels: lists(notifications) },
  {
    tab: "backends",
    title: "Back ends",
    panels: (me, signal) => [backendPanel(signal), poolPanel(me, signal)],
  },
];

export function siteView({ me, signal }) {
  const shown = SECTIONS.find(({ tab }) => tab === parameters().tab) ?? SECTIONS[0];
  const links = SECTIONS.map(({ tab, title }) =>
    h("a", { href: link("site", { tab }), "aria-current": tab === shown.tab ? "page" : null }, title),
  );
  return [
    heading("Site", `What ${me.peer_id} offers, to whom, and how much of it is used.`),
    h(".stack.site", h("nav.sections", { "aria-label": "Sections" }, links), shown.panels(me, signal)),
  ];
}
