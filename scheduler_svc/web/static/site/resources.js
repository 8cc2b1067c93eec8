// This peer's resources.

import { amounts, count } from "../base/amounts.js";
import { get, save } from "../base/api.js";
import { button, field, iconButton, input, select, table, toast } from "../base/controls.js";
import { dialog } from "../base/dialog.js";
import { h, state } from "../base/dom.js";
import { labelsOf, spellIds } from "../base/ranges.js";
import { length } from "../base/time.js";
import { idInput, inTheWay, optionalLength, requireNew, rowActions } from "./editing.js";
import { readPairs, writeAmounts } from "./pairs.js";

const LISTED = 6;
const MOST_EDITED = 32; // instances that the form has fields for
const KINDS = [
  ["compute", "Compute"],
  ["storage", "Storage"],
];
const PLACEMENTS = [
  ["basic", "Basic"],
  ["static", "Static"],
  ["dynamic", "Dynamic"],
];

export function resourceTable({ resources }, done) {
  if (!resources.length)
    return state("No resources yet", "Add the compute or storage that this site offers.");
  const row = ({ id, kind, placement, pack, buffer_s, backend, tariffs, instances }) => [
    [
      h("b", id),
      h(
        "p.muted",
        `${kind}, ${pack ? "packed" : `${placement} placement`}${buffer_s ? `, ${length(buffer_s)} buffer` : ""}`,
        backend && `, on ${backend.kind}`,
        tariffs && `, ${count(tariffs.length, "tariff")}`,
      ),
    ],
    instanceList(instances),
    rowActions(
      `the resource ${id}`,
      `v1/resources/${id}`,
      "Nobody can book it afterwards. One that has live bookings is not removed.",
      async () => editResource({ resources }, done, await get(`v1/resources/${id}`, { access: true })),
      done,
    ),
  ];
  return table(["Resource", "Instances", ""], resources.map(row));
}

/** Where there are too many for a line each, those of one size share a line. */
function instanceList(instances) {
  const likeness = (each) => (instances.length > LISTED ? amounts(each.capacity) : each.id);
  const groups = [...Map.groupBy(instances, likeness).values()];
  const line = (alike) =>
    h(
      "p.instance",
      h("b", spellIds(alike.map((each) => each.id))),
      h("span.muted", alike.length > 1 && `${count(alike.length, "node")} of `, amounts(alike[0].capacity)),
      labelsOf(alike).map(([name, values]) =>
        h("small", `${name}=${values.length > 3 ? spellIds(values) : values}`),
      ),
    );
  const rest = groups.slice(LISTED).flat().length;
  return [groups.slice(0, LISTED).map(line), rest > 0 && h("p.muted", `and ${rest} more`)];
}

export function editResource({ resources }, done, resource = { instances: [{}] }) {
  const id = idInput(resource.id);
  const kind = select(KINDS, { value: resource.kind });
  const placement = select(PLACEMENTS, { value: resource.placement });
  const buffer = input({ value: resource.buffer_s ? length(resource.buffer_s, 4) : "", placeholder: "None" });
  const kept = resource.instances.length > MOST_EDITED ? resource.instances : [];
  const instances = h(".stack", !kept.length && resource.instances.map(instanceFields));

  async function submit() {
    if (!resource.id) requireNew(id.value, resources);
    const saved = await save(`v1/resources/${id.value}`, resource, {
      kind: kind.value,
      placement: placement.value,
      buffer_s: optionalLength(buffer.value, "Buffer"),
      pack: resource.pack,
      checkin_within_s: resource.checkin_within_s,
      backend: resource.backend,
      tariffs: resource.tariffs,
      default_per_gpu: resource.default_per_gpu,
      instances: [...kept, ...[...instances.children].map((each) => each.read())],
    });
    toast([`Saved the resource ${id.value}`, ...(saved.warnings ?? [])].join(". "));
    done();
  }

  dialog(
    {
      title: resource.id ? `Edit the resource ${resource.id}` : "Add a resource",
      verb: "Save",
      submit,
      explain: inTheWay,
    },
    h(".pair", field("Id", id), field("Kind", kind)),
    h(".pair", field("Placement", placement), field("Buffer after a booking", buffer)),
    kept.length > 0 &&
      h(
        "p.muted",
        `Its ${count(kept.length, "instance")} stay as they are. Change them in a file, with `,
        h("code", "scheduler-svc apply"),
        ".",
      ),
    instances,
    button(
      "Add an instance",
      () => instances.appendChild(instanceFields({})).querySelector("input").focus(),
      { symbol: "plus" },
    ),
  );
}

function instanceFields(instance) {
  const id = Object.assign(idInput(instance.id), { readOnly: false });
  const capacity = input({
    value: writeAmounts(instance.capacity),
    required: true,
    placeholder: "cpu=64, memory=256Gi, gpu=8",
  });
  const lines = Object.entries(instance.access ?? {}).map((pair) => pair.join("="));
  const access = h("textarea", {
    rows: Math.max(1, lines.length),
    value: lines.join("\n"),
    placeholder: "ssh=login.example.org",
  });
  const written = access.value;
  const element = h(
    ".instance-fields",
    field("Instance", id),
    field("Capacity", capacity),
    iconButton("no", "Remove this instance", () => element.remove()),
    field("Access, a line each", access),
  );
  const read = () => ({
    ...instance,
    id: id.value,
    capacity: readPairs(capacity.value, `Capacity of ${id.value}`),
    access:
      access.value === written ? instance.access : readPairs(access.value, `Access of ${id.value}`, "\n"),
  });
  return Object.assign(element, { read });
}
