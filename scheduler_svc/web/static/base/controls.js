// The parts that views are made of.

import { h, percent } from "./dom.js";
import { icon } from "./icons.js";

const TOAST_MS = 5000;
let ids = 0;

export function toast(text, tone = "good") {
  const note = h(`.toast.${tone}`, icon(tone === "good" ? "yes" : "warning"), text);
  document.getElementById("toasts").append(note);
  setTimeout(() => note.remove(), TOAST_MS);
}

/** While its action runs, a button takes no second click. A failure shows as a toast. */
export function button(label, action, { kind = "", symbol, ...attributes } = {}) {
  async function onclick({ currentTarget: self }) {
    if (self.ariaBusy) return;
    self.ariaBusy = "true";
    try {
      await action();
    } catch (problem) {
      toast(problem.message, "bad");
    }
    self.ariaBusy = null;
  }
  return h(
    `button.button.${kind}`,
    { type: "button", onclick, ...attributes },
    symbol && icon(symbol),
    label,
  );
}

export const iconButton = (symbol, label, action) =>
  button(null, action, { kind: "square", symbol, "aria-label": label, title: label });

export function field(label, control, hint) {
  control.id = `field-${++ids}`;
  if (hint) control.setAttribute("aria-describedby", `hint-${ids}`);
  return h(
    ".field",
    h("label", { for: control.id }, label),
    control,
    hint && h("small", { id: `hint-${ids}` }, hint),
  );
}

export const input = (attributes) =>
  h("input", { type: "text", autocomplete: "off", spellcheck: "false", ...attributes });

export const checkbox = (label, attributes, hint) =>
  h(
    "label.check",
    h("input", { type: "checkbox", ...attributes }),
    h("span", label, hint && h("small", hint)),
  );

/** `choices` are pairs of a value and its label. */
export const options = (choices) => choices.map(([value, label]) => h("option", { value }, label));

export const select = (choices, attributes = {}) => h("select", attributes, options(choices));

/** A segmented control. The element's `choose` selects a value without calling back. */
export function segments(label, choices, chosen, onChoose) {
  const buttons = choices.map(([value, text]) =>
    h("button", { type: "button", onclick: () => (choose(value), onChoose(value)) }, text),
  );
  const choose = (value) =>
    buttons.forEach((each, index) => (each.ariaPressed = choices[index][0] === value));
  choose(chosen);
  return Object.assign(h(".segments", { role: "group", "aria-label": label }, buttons), { choose });
}

export const badge = (text, tone = "", symbol = null) =>
  h(`span.badge.${tone}`, symbol && icon(symbol), text);

export const notice = (tone, ...content) =>
  h(`.notice.${tone}`, icon(tone === "good" ? "yes" : "warning"), h("div", content));

export const meter = (part, whole, text) =>
  h(".meter", h("span", text), h("i", { style: { "--filled": percent(Math.min(1, part / whole || 0)) } }));

export const heading = (title, lead, ...actions) =>
  h(".heading", h("div", h("h1", title), h("p", lead)), h(".actions", actions));

export const panel = (title, actions, ...content) =>
  h(
    "section.card.panel",
    { "aria-label": title },
    h("header", h("h2", title), h(".actions", actions)),
    content,
  );

/** On a narrow window each row becomes a block, whose cells carry their column's name. */
export const table = (columns, rows) =>
  h(
    "table",
    h(
      "thead",
      h(
        "tr",
        columns.map((name) => h(name ? "th" : "td", name)),
      ),
    ),
    h(
      "tbody",
      rows.map((cells) =>
        h(
          "tr",
          cells.map((cell, at) => h("td", { "data-column": columns[at] }, h("div", cell))),
        ),
      ),
    ),
  );

export function copyable(text, label) {
  const code = h("code", text);
  async function copy() {
    getSelection().selectAllChildren(code);
    if (!navigator.clipboard) return toast("Selected. Press Ctrl+C to copy it");
    await navigator.clipboard.writeText(text);
    toast("Copied");
  }
  return h(".copyable", code, iconButton("copy", `Copy ${label}`, copy));
}
