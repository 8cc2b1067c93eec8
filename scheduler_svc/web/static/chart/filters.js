// Choosing what the rows show.

import { parameters, remember } from "../base/address.js";
import { dimensionName, inOrder } from "../base/amounts.js";
import { get } from "../base/api.js";
import { button, input, options, select } from "../base/controls.js";
import { h, refill } from "../base/dom.js";
import { poll } from "../base/poll.js";
import { distinct } from "../base/ranges.js";

const EVERY_MS = 10_000;

export const dimensionsOf = (resources) =>
  inOrder(resources.flatMap(({ instances }) => instances.flatMap(({ capacity }) => Object.keys(capacity))));

/** A select whose value lives in the address. `offer` gives it its choices, as they become known. */
function addressedSelect(parameter, label, anyLabel, nameOf, onChange) {
  let value = parameters()[parameter] ?? "";
  const onchange = () => {
    remember({ [parameter]: (value = element.value) });
    onChange();
  };
  const element = select([], { "aria-label": label, onchange });
  const offer = (values) => {
    const choices = [...new Set([...values, value])].filter(Boolean).map((each) => [each, nameOf(each)]);
    refill(element, choices, () => options([["", anyLabel], ...choices]));
    element.value = value;
  };
  offer([]);
  return Object.assign(element, { offer });
}

const addressedInput = (parameter, attributes, onChange) =>
  input({
    ...attributes,
    value: parameters()[parameter] ?? "",
    onchange: ({ target }) => (remember({ [parameter]: target.value.trim() }), onChange()),
  });

export const dimensionSelect = (onChange) =>
  addressedSelect("dimension", "Dimension", "Main dimension", dimensionName, onChange);

/** The heat map's controls, each under the name of its parameter. On a phone, `opener` shows the `bar`. */
export function heatmapFilters(signal, onChange) {
  const changed = () => (sumUp(), onChange());
  const labels = h("datalist", { id: "known-labels" });
  const text = (name, label, placeholder, more) =>
    addressedInput(name, { "aria-label": label, placeholder, title: placeholder, ...more }, changed);
  const narrowing = {
    where: text("where", "Labels", "Labels, as in rack=r1; gpu_memory>=40Gi", { list: labels.id }),
    instances: text("instances", "Instances", "Instances, as in g[01-16]"),
    peer: addressedSelect("peer", "Peer", "All peers", String, changed),
    project: addressedSelect("project", "Bookings of the project", "All projects", String, changed),
    user: addressedSelect("user", "Bookings of the user", "All users", String, changed),
  };
  const showing = {
    group_by: addressedSelect("group_by", "Fold by", "Fold evenly", (name) => `Fold by ${name}`, changed),
    dimension: dimensionSelect(changed),
  };
  const inUse = () => Object.values(narrowing).filter((control) => control.value.trim());
  function clear() {
    const controls = inUse();
    for (const control of controls) control.value = "";
    for (const control of controls) control.dispatchEvent(new Event("change"));
    narrowing.where.focus();
  }
  const clearer = button("Clear", clear, { "aria-label": "Clear the filters" });
  const bar = h(".toolbar.narrowing", Object.values(narrowing), labels, clearer);
  const opener = button("", () => (opener.ariaExpanded = bar.classList.toggle("open")), {
    kind: "opener",
    "aria-expanded": false,
  });
  function sumUp() {
    clearer.hidden = !inUse().length;
    opener.textContent = inUse().length ? `Filters (${inUse().length})` : "Filters";
  }
  sumUp();

  poll({ signal, everyMs: EVERY_MS }, async () => {
    const known = await get("v1/heatmap/filters");
    const pairs = Object.entries(known.labels).flatMap(([name, values]) =>
      distinct(values).map((value) => `${name}=${value}`),
    );
    refill(labels, pairs, () => pairs.map((value) => h("option", { value })));
    narrowing.peer.offer(known.peers);
    narrowing.project.offer(known.projects);
    narrowing.user.offer(known.users);
    showing.group_by.offer(Object.keys(known.labels));
    showing.dimension.offer(inOrder(known.dimensions));
  });

  const values = () =>
    Object.fromEntries(
      Object.entries({ ...narrowing, ...showing }).map(([name, control]) => [name, control.value.trim()]),
    );
  return { bar, opener, showing: Object.values(showing), values, clear, narrows: () => inUse().length > 0 };
}
