// A form in a modal dialog.

import { button, notice } from "./controls.js";
import { fill, h } from "./dom.js";

// A held Enter key presses once, or it would go on through every button that takes the focus.
addEventListener("keydown", (event) => {
  if (event.key === "Enter" && event.repeat && !event.target.matches("textarea")) event.preventDefault();
});

/**
 * `submit` does the work, and the dialog closes when it succeeds. Otherwise the dialog shows why not,
 * with whatever `explain` adds to the problem's own words. A dialog with `danger` starts on Back, so that
 * a second Enter destroys nothing.
 */
export function dialog({ title, verb, danger, submit, explain }, ...content) {
  const outcome = h("div", { role: "alert" });
  const onclick = (event) => event.detail > 1 && event.preventDefault(); // the rest of a double click
  const go = verb && h(`button.button.${danger ? "danger" : "primary"}`, { type: "submit", onclick }, verb);

  async function onsubmit(event) {
    event.preventDefault();
    if (go.ariaBusy) return;
    go.ariaBusy = "true";
    try {
      await submit();
      element.close();
    } catch (problem) {
      fill(outcome, explain?.(problem) || notice("bad", problem.message));
      if (!element.open) open(); // it was closed during the save, and the refusal must be seen
      outcome.scrollIntoView({ block: "nearest" });
    }
    go.ariaBusy = null;
  }

  const footer = h(
    "footer",
    button(verb ? "Back" : "Close", () => element.close(), { autofocus: danger }),
    go,
  );
  const form = h("form", { onsubmit }, h("h2", title), h(".stack", content, outcome), footer);
  const element = h("dialog", { "aria-label": title, onclose: () => element.open || element.remove() }, form);
  const open = () => document.getElementById("view").appendChild(element).showModal();
  open();
  return form;
}
