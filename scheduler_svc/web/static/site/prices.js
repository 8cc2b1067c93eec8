// Tariffs, and the partnerships that some of them are for.

import { count, dimensionName, inOrder, isBytes } from "../base/amounts.js";
import { all } from "../base/api.js";
import { badge } from "../base/controls.js";
import { h } from "../base/dom.js";
import { moment, now, seconds } from "../base/time.js";
import { choiceField, pairsField, readAll, rowsField, textField, timeField } from "./fields.js";
import { ownResources, reviewLosses } from "./resources.js";

const LISTED = 8;
const BUYINGS = [
  ["on_demand", "On demand: what ran"],
  ["committed", "Committed: in full"],
];
const STRATEGIES = [
  ["per_second", "By the second"],
  ["per_hour", "By the started hour"],
  ["per_day", "By the started day"],
  ["once", "Once"],
];

function rates({ rates, currency = "credits", strategy }) {
  const unit = (name) => (isBytes(name) ? `GB of ${name}` : dimensionName(name));
  const each = inOrder(Object.keys(rates)).map((name) => `${rates[name]} ${currency} per ${unit(name)}`);
  return each.length ? `${each.join(" + ")}${strategy === "once" ? "" : " an hour"}` : "Free";
}

const conditions = ({ partnership, buying = "on_demand", strategy = "per_second" }) =>
  [
    partnership ? `for ${partnership}` : "for everybody",
    buying.replace("_", " "),
    new Map(STRATEGIES).get(strategy).toLowerCase(),
  ].join(", ");

const someOf = (items, show) => [
  items.slice(0, LISTED).map(show),
  items.length > LISTED && h("p.muted", `and ${items.length - LISTED} more`),
];

function tariffFields(tariff, partnerships) {
  const id = tariff.id ?? `new ${Math.random()}`;
  const fields = {
    rates: pairsField("Rates", tariff.rates, { placeholder: "gpu=2.50, memory=0.01" }),
    currency: textField("Currency", tariff.currency, { placeholder: "credits" }),
    partnership: choiceField(
      "For",
      [["", "Everybody"], ...partnerships.map(({ id }) => [id, id])],
      tariff.partnership,
    ),
    buying: choiceField("Buying", BUYINGS, tariff.buying),
    strategy: choiceField("Charged", STRATEGIES, tariff.strategy),
  };
  return {
    content: [
      fields.rates,
      h(".pair", fields.currency, fields.partnership),
      h(".pair.wide", fields.buying, fields.strategy),
    ],
    read: async () => ({ id, ...(await readAll(fields)) }),
  };
}

export const tariffs = (me) => ({
  ...ownResources(me),
  title: "Tariffs",
  noun: "price list",
  empty: ["Nothing to price", "Add a resource first."],
  columns: ["Resource", "Tariffs"],
  row: ({ id, tariffs }) => [
    h("b", id),
    tariffs
      ? someOf(tariffs, (each) => h("p.instance", h("b", rates(each)), h("span.muted", conditions(each))))
      : h("p.muted", "Free"),
  ],
  context: () => all("v1/partnerships"),
  form(resource, partnerships) {
    const tariffs = rowsField("tariff", resource.tariffs, (each) => tariffFields(each, partnerships));
    const about =
      "A rate is for an hour of one core, one GB or one of anything else. Each caller gets the cheapest tariff " +
      "on offer. What is booked already keeps its price.";
    return { content: [h("p.muted", about), tariffs], read: () => readAll({ tariffs }) };
  },
  review({ before, after, tryOut }) {
    const removed = (before?.tariffs ?? []).filter(({ id }) => !after.tariffs.some((each) => each.id === id));
    const lines = removed.map((each) => `This removes the tariff ${rates(each)}, ${conditions(each)}.`);
    const open = (version) => !version?.tariffs.length || version.tariffs.some((each) => !each.partnership);
    if (open(before) && !open(after))
      lines.push("Only the members of these partnerships will be able to book it.");
    return reviewLosses(lines, tryOut);
  },
});

function term(until) {
  if (!until) return h("p.muted", "No end");
  return [h("p", moment(seconds(until))), seconds(until) <= now() && badge("Ended", "warn", "clock")];
}

export const partnerships = (me) => ({
  title: "Partnerships",
  noun: "partnership",
  path: "v1/partnerships",
  add: "Add a partnership",
  empty: ["No partnerships", "Add one to offer some projects or peers tariffs of their own."],
  names: { members: "Members", until: "Until" },
  columns: ["Partnership", "Members", "Until"],
  row: ({ id, members, until }) => [
    h("b", id),
    members.length ? someOf(members, (each) => h("p", each)) : h("p.muted", "Nobody"),
    term(until),
  ],
  form({ members = [], until }) {
    const fields = {
      members: textField(
        "Members, a line each",
        members.join("\n"),
        { lines: 3, hint: "project:NAME, user:NAME, peer:NAME, or peers for all others." },
        (text) =>
          text
            .split(/\n|,(?=\s*(?:project:|user:|peer))/)
            .map((each) => each.trim())
            .filter(Boolean),
      ),
      until: timeField("Until", until, {
        hint: "From then on its tariffs are not offered. Empty means no end.",
      }),
    };
    return { content: Object.values(fields), read: () => readAll(fields) };
  },
  review({ before, after }) {
    const staying = new Set(after.members);
    const leaving = before?.members.filter((each) => !staying.has(each)) ?? [];
    if (!leaving.length) return null;
    const content = [
      h("p", "These will no longer be offered its tariffs:"),
      h(
        "div",
        someOf(leaving, (each) => h("p", h("b", each))),
      ),
    ];
    return {
      key: leaving.join(),
      title: `Remove ${count(leaving.length, "member")}?`,
      verb: "Save anyway",
      danger: true,
      content,
    };
  },
  async removal({ id }) {
    const priced = (await all("v1/resources", { peer: me.peer_id }))
      .filter(({ tariffs = [] }) => tariffs.some((each) => each.partnership === id))
      .map((each) => each.id);
    return priced.length
      ? `Its tariffs on ${priced.join(", ")} will be offered to nobody. What is booked keeps its price.`
      : "No tariff names it.";
  },
});
