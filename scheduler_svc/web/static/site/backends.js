// How each back end stands.

import { all } from "../base/api.js";
import { badge, table } from "../base/controls.js";
import { h, state } from "../base/dom.js";
import { moment, seconds } from "../base/time.js";
import { plain } from "../base/wording.js";
import { livePanel } from "./live.js";

const SHOWN = 5; // differences, until the rest are opened
const REPORTED = 100; // the service lists no more

const lines = (texts) => texts.map((text) => h("p.muted", plain(text)));

function lastRound({ leads, reconciled_at: time, differences = [] }) {
  if (!leads) return h("p.muted", "Another replica compares it with the ledger");
  if (!time) return h("p.muted", "None yet");
  const rest = differences.length - SHOWN;
  return [
    h("p", `${moment(seconds(time))}: ${differences.length ? "it differed" : "all agreed"}`),
    lines(differences.slice(0, SHOWN)),
    rest > 0 &&
      h(
        "details",
        h("summary", `${rest} more`),
        lines(differences.slice(SHOWN)),
        differences.length >= REPORTED && h("p", `Only the first ${REPORTED} are listed.`),
      ),
  ];
}

const row = (each) => [
  [h("b", each.kind[0].toUpperCase() + each.kind.slice(1)), each.version && h("p.muted", each.version)],
  each.reachable
    ? badge("Reachable", "good", "yes")
    : [badge("Unreachable", "bad", "warning"), lines([each.detail ?? ""])],
  lastRound(each),
  lines(each.not_enforced ?? ["Nothing"]),
];

function backendTable(backends) {
  if (!backends.length)
    return state("No back ends", [
      "With ",
      h("code", "--slurm"),
      " or ",
      h("code", "--kubeconfig FILE"),
      ", the cluster itself holds what is booked.",
    ]);
  return table(["Back end", "State", "Last compared", "Not enforced"], backends.map(row));
}

export const backendPanel = (signal) =>
  livePanel({
    title: "Back ends",
    what: "the back ends",
    signal,
    everyMs: 10_000,
    load: () => all("v1/backends"),
    render: backendTable,
  });
