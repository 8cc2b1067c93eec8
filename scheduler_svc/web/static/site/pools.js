// Nomad's warm pools and provisioners.

import { amounts, share } from "../base/amounts.js";
import { all } from "../base/api.js";
import { badge, meter, table } from "../base/controls.js";
import { h, state } from "../base/dom.js";
import { livePanel } from "./live.js";

const NOMAD = {
  ok: ["Reachable", "good", "yes"],
  unknown: ["Not asked yet", "", "clock"],
  unreachable: ["Unreachable", "bad", "warning"],
  no_leader: ["No leader", "bad", "warning"],
  forbidden: ["Forbidden", "bad", "warning"],
};

const health = ({ nomad, last_failure, warnings = [] }) => [
  badge(...NOMAD[nomad]),
  [last_failure, ...warnings].map((line) => line && h("p.muted", line)),
];

const environment = (each) => [
  [h("b", each.id), h("p.muted", each.image ?? each.driver)],
  amounts({ cpu: each.cpu, memory: each.memory }),
  meter(
    each.idle_runners,
    each.prewarming_pool_size,
    `${each.idle_runners} of ${each.prewarming_pool_size} ready`,
  ),
  `${each.used_runners} in use, ${each.starting_runners} starting`,
  health(each),
];

const provisioner = ({ id, resource, cores_per_job, memory_per_job, stats }) => [
  [h("b", id), h("p.muted", resource ? `follows ${resource}` : "a set target")],
  amounts({ cpu: cores_per_job, memory: memory_per_job }),
  meter(stats.estimated_cores, stats.target_cores, share("cpu", stats.estimated_cores, stats.target_cores)),
  `${stats.running_jobs} running, ${stats.active_jobs - stats.running_jobs} pending`,
  health(stats),
];

function poolTables([environments, provisioners]) {
  if (!environments)
    return state("Nomad is off", [
      "Start the service with ",
      h("code", "--nomad URL"),
      " to run what is booked.",
    ]);
  if (!environments.length && !provisioners.length)
    return state("No pools yet", [
      "Create one with ",
      h("code", "PUT /v1/environments/{id}"),
      " or ",
      h("code", "PUT /v1/provisioners/{id}"),
      ".",
    ]);
  return [
    environments.length > 0 &&
      table(["Environment", "Each runner", "Warm pool", "Runners", "Nomad"], environments.map(environment)),
    provisioners.length > 0 &&
      table(["Provisioner", "Each job", "Target", "Jobs", "Nomad"], provisioners.map(provisioner)),
  ];
}

export function poolPanel(me, signal) {
  const load = () => Promise.all(me.nomad ? [all("v1/environments"), all("v1/provisioners")] : []);
  return livePanel({ title: "Nomad pools", what: "the pools", signal, load, render: poolTables });
}
