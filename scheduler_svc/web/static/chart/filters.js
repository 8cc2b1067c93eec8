// Choosing what the lanes show.

import { parameters, remember } from "../base/address.js";
import { dimensionName, inOrder } from "../base/amounts.js";
import { options, select } from "../base/controls.js";
import { refill } from "../base/dom.js";

export const dimensionsOf = (resources) =>
  inOrder(resources.flatMap(({ instances }) => instances.flatMap(({ capacity }) => Object.keys(capacity))));

/** A select whose value lives in the address. `offer` gives it its choices, as they become known. */
export function addressedSelect(parameter, label, anyLabel, nameOf, onChange) {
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

export const dimensionSelect = (onChange) =>
  addressedSelect("dimension", "Dimension", "Main dimension", dimensionName, onChange);
