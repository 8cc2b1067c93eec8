// This peer's resources.

import { amounts, count } from "../base/amounts.js";
import { notice } from "../base/controls.js";
import { h } from "../base/dom.js";
import { spellIds } from "../base/ranges.js";
import { length } from "../base/time.js";
import { plain } from "../base/wording.js";
import { amountsField, choiceField, lengthField, readAll, switchField } from "./fields.js";
import { changes } from "./merge.js";
import { nodeList, nodesField } from "./nodes.js";

const KINDS = [
  ["compute", "Compute"],
  ["storage", "Storage"],
];
const PLACEMENTS = [
  ["basic", "Fewest bookings (basic)"],
  ["static", "Even booked load (static)"],
  ["dynamic", "Even measured load (dynamic)"],
];
const NAMES = {
  kind: "Kind",
  placement: "Placement",
  pack: "Pack",
  buffer_s: "Buffer after a booking",
  checkin_within_s: "Check in within",
  default_per_gpu: "Default for each GPU",
  instances: "Instances",
  backend: "Back end",
  tariffs: "Tariffs",
};

/** Tariffs have no ids. These let two admins' edits of different tariffs be told apart. */
function withTariffIds(tariffs = []) {
  const seen = new Map();
  return tariffs.map((tariff) => {
    const { partnership = "everybody", buying, strategy, currency } = tariff;
    const name = [partnership, buying, strategy, currency].filter(Boolean).join(" ").replaceAll("_", " ");
    const number = seen.set(name, (seen.get(name) ?? 0) + 1).get(name);
    return { ...tariff, id: number > 1 ? `${name} (${number})` : name };
  });
}

/** A save asks first if it takes something away, or if the service would warn of it. */
export async function reviewLosses(losses, tryOut) {
  const { warnings = [] } = await tryOut();
  const lines = [...losses, ...warnings.map(plain)];
  if (!lines.length) return null;
  const content = notice(
    "warn",
    lines.map((line) => h("p", line)),
  );
  return { key: lines.join(), title: "Before you save", verb: "Save anyway", danger: true, content };
}

/** What the resources and their tariffs have in common, as both edit the same item. */
export const ownResources = (me) => ({
  path: "v1/resources",
  listQuery: { peer: me.peer_id },
  itemQuery: { access: true },
  names: NAMES,
  editable: (item) => ({ ...item, tariffs: withTariffIds(item.tariffs) }),
  written: (draft) => ({ ...draft, tariffs: draft.tariffs?.map(({ id, ...tariff }) => tariff) }),
  whenInTheWay: "Wait until they end, or clear their instances with maintenance, which moves what it can.",
});

function terms({ kind, placement, pack, buffer_s, checkin_within_s, default_per_gpu, backend, tariffs }) {
  return [
    kind,
    pack ? "packed" : `${placement} placement`,
    buffer_s && `${length(buffer_s)} buffer`,
    backend && `on ${backend.kind}`,
    checkin_within_s && `check in within ${length(checkin_within_s)}`,
    default_per_gpu && `${amounts(default_per_gpu)} for each GPU`,
    tariffs && count(tariffs.length, "tariff"),
  ].filter(Boolean);
}

function form(resource) {
  const fields = {
    kind: choiceField(NAMES.kind, KINDS, resource.kind),
    placement: choiceField(NAMES.placement, PLACEMENTS, resource.placement),
    pack: switchField(
      NAMES.pack,
      resource.pack,
      "Takes the fullest instance that fits, whatever the placement.",
    ),
    buffer_s: lengthField(NAMES.buffer_s, resource.buffer_s || null, { placeholder: "None" }),
    checkin_within_s: lengthField(NAMES.checkin_within_s, resource.checkin_within_s, {
      placeholder: "No check-in",
      hint: "Or else the booking is released.",
    }),
    default_per_gpu: amountsField(NAMES.default_per_gpu, resource.default_per_gpu, {
      placeholder: "cpu=8, memory=64Gi",
      hint: "Added to a request that does not name them.",
    }),
    instances: nodesField(resource.instances),
  };
  const content = [
    h(".pair.wide", fields.kind, fields.placement),
    fields.pack,
    h(".pair.wide", fields.buffer_s, fields.checkin_within_s),
    fields.default_per_gpu,
    fields.instances,
    resource.backend && h("p.muted", `It stays on ${resource.backend.kind}, with the grants that it has.`),
  ];
  return { content, read: () => readAll(fields) };
}

/** The instances that an edit removes, and the dimensions, labels and access that it takes from others. */
function losses(before, after) {
  const removed = changes(before, after).filter(({ to }) => to == null);
  return [...Map.groupBy(removed, ({ path }) => path.slice(1).join(" "))].map(([part, alike]) => {
    const ids = spellIds(alike.map(({ path }) => path[0]));
    return part
      ? `This removes ${part} from ${ids}.`
      : `This removes ${count(alike.length, "instance")}: ${ids}.`;
  });
}

export const resources = (me) => ({
  ...ownResources(me),
  title: "Resources",
  noun: "resource",
  add: "Add a resource",
  empty: ["No resources yet", "Add the compute or storage that this site offers."],
  columns: ["Resource", "Instances"],
  row: (resource) => [
    [h("b", resource.id), h("p.muted", terms(resource).join(", "))],
    nodeList(resource.instances),
  ],
  form,
  review: ({ before, after, tryOut }) => reviewLosses(losses(before?.instances, after.instances), tryOut),
  removal: ({ instances }) =>
    `Its ${count(instances.length, "instance")} can no longer be booked, and its labels, access and tariffs are lost. ` +
    "One that has bookings, maintenance or quotas is not removed.",
});
