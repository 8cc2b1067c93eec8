// Form fields. Each has `read`, which gives its value as the service takes it, or throws what is wrong.

import { inOrder, quantity } from "../base/amounts.js";
import { call } from "../base/api.js";
import { button, checkbox, field, iconButton, input, select } from "../base/controls.js";
import { h } from "../base/dom.js";
import { iso, length, readLength, readTime, seconds, toInput } from "../base/time.js";

export const QUOTED = String.raw`"(?:[^"\\]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*"`;
const MOST_LINES = 6; // that a text area shows at first

/** `parse` gets the trimmed text. An empty field reads as null, unless `parse` gives something else. */
function typed(label, { hint, lines, ...attributes }, parse) {
  const rows = Math.min(MOST_LINES, Math.max(lines, attributes.value?.split?.("\n").length ?? 1));
  const control = lines ? h("textarea", { rows, spellcheck: "false", ...attributes }) : input(attributes);
  return Object.assign(field(label, control, hint), { control, read: () => parse(control.value.trim()) });
}

export const textField = (label, value, options = {}, parse = (text) => text || null) =>
  typed(label, { value, ...options }, parse);

export const numberField = (label, value, options) =>
  typed(label, { type: "number", value, ...options }, (text) => (text ? Number(text) : null));

export const timeField = (label, time, options) =>
  typed(label, { type: "datetime-local", value: time && toInput(seconds(time)), ...options }, (text) => {
    if (text && !readTime(text)) throw new Error(`${label}: that is not a time that can be booked`);
    return text ? iso(readTime(text)) : null;
  });

export const lengthField = (label, total, options) =>
  typed(label, { value: total == null ? "" : length(total, 4), ...options }, (text) => {
    if (/^0\s*s?$/.test(text)) return 0;
    if (text && !readLength(text)) throw new Error(`${label}: give a length such as 15min, 2h or 7d`);
    return readLength(text);
  });

/** A value that is not among the choices becomes one, or the browser would put another in its place. */
export function choiceField(label, choices, value = choices[0]?.[0], { hint, ...attributes } = {}) {
  const known = value == null || choices.some(([each]) => each === value);
  const control = select(known ? choices : [...choices, [value, value]], { value, ...attributes });
  return Object.assign(field(label, control, hint), { control, read: () => control.value || null });
}

export function switchField(label, checked, hint) {
  const element = checkbox(label, { checked }, hint);
  return Object.assign(element, { read: () => element.control.checked });
}

const unquoted = (text) => (new RegExp(`^${QUOTED}$`).test(text) ? JSON.parse(text) : text);
const quotedIf = (odd, text) =>
  odd.test(text) || /^$|^[\s"]|\s$|[\r\n]/.test(text) ? JSON.stringify(text) : text;

/** "cpu=64, memory=256Gi", or with `lines` a pair on each line. What could be misread is in quotes. */
export const writePairs = (pairs = {}, lines = false) =>
  Object.entries(pairs)
    .map(([name, value]) => `${quotedIf(/[=,]/, name)}=${quotedIf(lines ? /\n/ : /,/, String(value))}`)
    .join(lines ? "\n" : ", ");

export function readPairs(text, label, lines = false) {
  const end = lines ? "\\n" : ",\\n";
  const part = new RegExp(
    `(?: *(${QUOTED}|[^=${end}]*?) *= *(${QUOTED} *(?![^${end}])|[^${end}]*)|[^${end}]+)`,
    "g",
  );
  const pairs = new Map();
  for (const [whole, name, value] of text.matchAll(part)) {
    if (!whole.trim()) continue;
    if (!name || !value) throw new Error(`${label}: write “${whole.trim()}” as name=value`);
    if (pairs.has(unquoted(name))) throw new Error(`${label}: “${name}” is given twice`);
    pairs.set(unquoted(name), unquoted(value.trim()));
  }
  return Object.fromEntries(pairs);
}

export const pairsField = (label, pairs, options = {}) =>
  typed(label, { value: writePairs(pairs, options.lines), ...options }, (text) =>
    readPairs(text, label, options.lines),
  );

export const amountsField = (label, numbers = {}, options) =>
  pairsField(
    label,
    Object.fromEntries(inOrder(Object.keys(numbers)).map((name) => [name, quantity(name, numbers[name])])),
    options,
  );

/** The ids of each range, such as g[01-16]. The service reads them, so they mean the same as in a file. */
export const expand = async (ranges) => (await call("POST", "v1/ranges", { ranges })).ids;

/** The values of a map of fields. */
export const readAll = async (fields) =>
  Object.fromEntries(
    await Promise.all(Object.entries(fields).map(async ([name, each]) => [name, await each.read()])),
  );

/** Rows that can be added and taken out. `rowOf` gives a row's `content` and `read`. */
export function rowsField(noun, values, rowOf) {
  const readers = new WeakMap();

  function row(value) {
    const { content, read } = rowOf(value);
    const element = h(
      ".row-fields",
      { role: "group", "aria-label": noun },
      h(".stack", content),
      iconButton("no", `Take out this ${noun}`, () => (element.remove(), add.focus())),
    );
    readers.set(element, read);
    return element;
  }

  const rows = h(".stack", values.map(row));
  const add = button(`Add a ${noun}`, () => rows.appendChild(row({})).querySelector("input").focus(), {
    symbol: "plus",
  });
  const read = () => Promise.all([...rows.children].map((each) => readers.get(each)()));
  return Object.assign(h(".stack", rows, h(".actions", add)), { read });
}
