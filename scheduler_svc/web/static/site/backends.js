// How each back end stands.

import { badge, table } from "../base/controls.js";
import { h, state } from "../base/dom.js";
import { moment, seconds } from "../base/time.js";

const MOST_DIFFERENCES = 5;

const lines = (texts) => texts.map((text) => h("p.muted", text));

function lastRound({ leads, reconciled_at: time, differences = [] }) {
  if (!leads) return h("p.muted", "Another replica compares it with the ledger");
  if (!time) return h("p.muted", "None yet");
  const rest = differences.length - MOST_DIFFERENCES;
  return [
    h("p", `${moment(seconds(time))}: ${differences.length ? "it differed" : "all agreed"}`),
    lines(differences.slice(0, MOST_DIFFERENCES)),
    rest > 0 && h("p.muted", `and ${rest} more`),
  ];
}

const row = (each) => [
  [h("b", each.kind[0].toUpperCase() + each.kind.slice(1)), each.version && h("p.muted", each.version)],
  each.reachable
    ? badge("Reachable", "good", "yes")
    : [badge("Unreachable", "bad", "warning"), h("p.muted", each.detail)],
  lastRound(each),
  lines(each.not_enforced ?? []),
];

export function backendTable({ backends }) {
  if (!backends.length)
    return state("No back ends", [
      "With ",
      h("code", "--slurm"),
      " or ",
      h("code", "--kubeconfig FILE"),
      ", the cluster itself holds what is booked.",
    ]);
  return table(["Back end", "State", "Last comparison", "Not enforced"], backends.map(row));
}
