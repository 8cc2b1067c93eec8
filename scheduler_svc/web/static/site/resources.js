// This peer's resources.

import { amounts } from "../base/amounts.js";
import { get, save } from "../base/api.js";
import { button, field, iconButton, input, select, table, toast } from "../base/controls.js";
import { dialog } from "../base/dialog.js";
import { h, state } from "../base/dom.js";
import { length } from "../base/time.js";
import { idInput, inTheWay, optionalLength, requireNew, rowActions } from "./editing.js";
import { readPairs, writeAmounts } from "./pairs.js";

const LISTED = 6;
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
  const row = ({ id, kind, placement, buffer_s, instances }) => [
    [
      h("b", id),
      h("p.muted", `${kind}, ${placement} placement${buffer_s ? `, ${length(buffer_s)} buffer` : ""}`),
    ],
    [
      instances
        .slice(0, LISTED)
        .map((each) => h("p.instance", h("b", each.id), h("span.muted", amounts(each.capacity)))),
      instances.length > LISTED && h("p.muted", `and ${instances.length - LISTED} more`),
    ],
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

export function editResource({ resources }, done, resource = { instances: [{}] }) {
  const id = idInput(resource.id);
  const kind = select(KINDS, { value: resource.kind });
  const placement = select(PLACEMENTS, { value: resource.placement });
  const buffer = input({ value: resource.buffer_s ? length(resource.buffer_s, 4) : "", placeholder: "None" });
  const instances = h(".stack", resource.instances.map(instanceFields));

  async function submit() {
    if (!resource.id) requireNew(id.value, resources);
    const saved = await save(`v1/resources/${id.value}`, resource, {
      kind: kind.value,
      placement: placement.value,
      buffer_s: optionalLength(buffer.value, "Buffer"),
      pack: resource.pack,
      default_per_gpu: resource.default_per_gpu,
      instances: [...instances.children].map((each) => each.read()),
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
