// Whether a back end holds each booking, and the line that submits a job to it. `cli/jobs.py` prints the same.

import { badge, copyable } from "../base/controls.js";
import { h } from "../base/dom.js";
import { spellIds } from "../base/ranges.js";
import { where } from "../base/tables.js";
import { now, periodOf, seconds } from "../base/time.js";
import { plain } from "../base/wording.js";

const MOST_SHOWN = 5;
const LATE_S = 30; // how long a job may take to start, and still end within its reservation
const STANDINGS = {
  enforced: ["Enforced", "good", "yes"],
  pending: ["Pending", "warn", "clock"],
  at_risk: ["At risk", "bad", "warning"],
};

// Access may come from another peer, so it goes into a command only if it has the form that it claims.
const LABEL = /([a-z0-9][a-z0-9.-]*\/)?[A-Za-z0-9][\w.-]*=[\w.-]*/.source;
const SLURM = { slurm_reservation: /^\w[\w.-]*$/ };
const KUBERNETES = {
  namespace: /^[a-z0-9][a-z0-9-]*$/,
  priority_class: /^[a-z0-9][a-z0-9.-]*$/,
  node_selector: new RegExp(`^${LABEL}(,${LABEL})*$`),
};
const ONE_ON_EACH_NODE = {
  podAntiAffinity: {
    requiredDuringSchedulingIgnoredDuringExecution: [
      { topologyKey: "kubernetes.io/hostname", labelSelector: {} },
    ],
  },
};

const fits = (access, forms) => Object.entries(forms).every(([name, form]) => form.test(access[name] ?? ""));
const isAtRisk = (bookings) => bookings.some((each) => each.enforcement === "at_risk");

export const isJobAccess = (name) =>
  name === "one_pod_per" || Object.hasOwn({ ...SLURM, ...KUBERNETES }, name);

export function reservationList({ scheduling_id: id, bookings }) {
  const bound = bookings.filter((each) => each.enforcement).sort((a, b) => a.start.localeCompare(b.start));
  const all = [...Map.groupBy(bound, (each) => [each.resource, each.start, each.end].join()).values()];
  all.sort((a, b) => isAtRisk(b) - isAtRisk(a));
  const show = (reservation) => {
    const [first] = reservation;
    const instance = spellIds(reservation.map((each) => each.instance));
    const [name, line] = lineOf(reservation);
    return h(
      ".access",
      h(".titled", h("p", where({ ...first, instance })), badge(...STANDINGS[first.enforcement])),
      all.length > 1 && h("p.muted", periodOf(first)),
      first.enforcement_detail && h("p", plain(first.enforcement_detail)),
      line && copyable(line, name),
    );
  };
  const image = bound.some((each) => each.access?.namespace) ? " --image IMAGE" : "";
  const run = `scheduler-svc run ${id}${image} -- COMMAND`;
  const rest = all.slice(MOST_SHOWN);
  return [
    all.slice(0, MOST_SHOWN).map(show),
    rest.length > 0 && h("details", h("summary", `${rest.length} more`), h(".stack", rest.map(show))),
    all.length > 0 && h("p.muted", "To wait for the start, and run in it: ", h("code", run)),
  ];
}

function lineOf(reservation) {
  const [{ access = {}, start, end }] = reservation;
  const nodes = [...Map.groupBy(reservation, (each) => each.instance).values()];
  const onNode = (own, name) => own.reduce((total, each) => total + (each.demand[name] ?? 0), 0);
  const least = (name) => Math.min(...nodes.map((own) => onNode(own, name)));
  const [millicores, memory, gpu] = [Math.round(least("cpu") * 1000), least("memory"), least("gpu")];

  if (fits(access, SLURM)) {
    const left = seconds(end) - Math.max(seconds(start), now());
    const options = Object.entries({
      reservation: access.slurm_reservation,
      nodes: nodes.length,
      "ntasks-per-node": 1,
      "cpus-per-task": Math.ceil(millicores / 1000),
      mem: memory >= 2 ** 20 && `${Math.floor(memory / 2 ** 20)}M`,
      gres: gpu && `gpu:${gpu}`,
      time: end && Math.max(1, Math.floor((left - LATE_S) / 60)),
      "time-min": end && 1,
    }).filter(([, value]) => value);
    return ["sbatch", `sbatch ${options.map(([name, value]) => `--${name}=${value}`).join(" ")} job.sh`];
  }
  if (!fits(access, KUBERNETES)) return [];
  const limits = gpu ? { "nvidia.com/gpu": `${gpu}` } : {};
  const requests = { cpu: `${millicores}m`, memory: `${memory}`, ...limits };
  const spec = {
    priorityClassName: access.priority_class,
    nodeSelector: Object.fromEntries(access.node_selector.split(",").map((pair) => pair.split("="))),
    containers: [{ name: "job", resources: { requests, limits } }],
    affinity: access.one_pod_per ? ONE_ON_EACH_NODE : undefined,
  };
  const options = `--restart=Never --override-type=strategic '--overrides=${JSON.stringify({ spec })}'`;
  return ["kubectl", `kubectl --namespace=${access.namespace} run job ${options} --image=IMAGE`];
}
