// The list's entries, and what it says when it has none.

import { link } from "../base/address.js";
import { price } from "../base/amounts.js";
import { button } from "../base/controls.js";
import { h, state } from "../base/dom.js";
import { format, moment, periodOf, seconds } from "../base/time.js";
import { badges, comingOf, isRunning, nameOf, whatOf } from "./standing.js";

const month = format({ month: "short" });
const date = format({ day: "numeric" });

export function entry(scheduling, { isChosen, namesProject, choose }) {
  const { scheduling_id: id, project, user, checkin_by: due } = scheduling;
  const [next] = comingOf(scheduling);
  const start = seconds((next ?? scheduling).start);
  function onclick(event) {
    if (event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    choose(id);
  }
  const whose = [namesProject && `Project ${project}`, user, price(scheduling.price)].filter(Boolean);
  return h(
    "a.entry",
    { href: link("schedulings", { id }), "data-key": id, "aria-current": isChosen || null, onclick },
    h(".date", { "aria-hidden": true }, h("small", month(start)), h("b", date(start))),
    h(
      ".about",
      h(".titled", h("strong", nameOf(scheduling)), h(".badges", badges(scheduling))),
      h("p", next && !isRunning(next) && "Next: ", periodOf(next ?? scheduling)),
      h("p.muted", whatOf(scheduling)),
      whose.length > 0 && h("p.muted", whose.join(" · ")),
      due && h("p.due", `Check in by ${moment(seconds(due))}`),
    ),
  );
}

/** A search of the history reads only so far at once, so with `more` it may yet find something. */
export function nothing({ q, show }, more, showOtherTab) {
  if (more) return state("Nothing matches so far", "The search has not reached the oldest bookings.");
  const elsewhere = button(show ? "Search the current ones" : "Search those that have ended", showOtherTab);
  if (q)
    return state(
      "Nothing matches",
      "It looks in titles, users, resources, ids, metadata and reasons.",
      elsewhere,
    );
  if (show) return state("Nothing has ended", "Bookings appear here when they are over or cancelled.");
  return state(
    "Nothing is booked",
    "Find a time that fits, and it appears here.",
    h("a.button", { href: link("book") }, "Book something"),
  );
}
