// A form in a modal dialog.

import { button, notice } from "./controls.js";
import { fill, h } from "./dom.js";

/**
 * `submit` does the work, and the dialog closes when it succeeds. Otherwise the dialog shows why not,
 * with whatever `explain` adds to the problem's own words.
 */
export function dialog({ title, verb, danger, submit, explain }, ...content) {
  const outcome = h("div", { role: "alert" });
  const go = verb && h(`button.button.${danger ? "danger" : "primary"}`, { type: "submit" }, verb);

  async function onsubmit(event) {
    event.preventDefault();
    if (go.ariaBusy) return;
    go.ariaBusy = "true";
    try {
      await submit();
      element.close();
    } catch (problem) {
      fill(outcome, explain?.(problem) || notice("bad", problem.message));
      outcome.scrollIntoView({ block: "nearest" });
    }
    go.ariaBusy = null;
  }

  const footer = h(
    "footer",
    button(verb ? "Back" : "Close", () => element.close()),
    go,
  );
  const form = h("form", { onsubmit }, h("h2", title), h(".stack", content, outcome), footer);
  const element = h("dialog", { "aria-label": title, onclose: () => element.remove() }, form);
  document.getElementById("view").append(element);
  element.showModal();
  return form;
}
