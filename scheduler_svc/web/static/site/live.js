// A panel that keeps asking the service, and says when it is loading or failing.

import { button, notice, panel } from "../base/controls.js";
import { fill, h, loading, refill } from "../base/dom.js";
import { poll } from "../base/poll.js";

/** `refresh` asks again at once. `restart` also drops what is shown, for when the question has changed. */
export function livePanel({ title, what, signal, everyMs = 3000, actions, load, render }) {
  const [trouble, body] = [h("div", { role: "alert" }), h("div", loading(what))];
  let question = 0;
  let answered = false;

  function onProblem({ message }) {
    if (!answered) fill(body);
    const consequence = answered ? "What is shown may be out of date." : `Could not load ${what}.`;
    refill(trouble, [consequence, message], () =>
      h(".padded", notice("bad", h("p", `${consequence} ${message}`), button("Try again", refresh))),
    );
  }

  const refresh = poll({ signal, everyMs, onProblem }, async () => {
    const asked = question;
    const data = await load();
    if (asked !== question) return;
    answered = true;
    refill(trouble, null, () => null);
    refill(body, [question, data], () => render(data));
  });

  function restart() {
    question++;
    answered = false;
    fill(body, loading(what));
    refresh();
  }

  return Object.assign(panel(title, actions, trouble, body), { refresh, restart });
}
