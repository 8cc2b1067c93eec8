// The occurrences of a series: those to come, and then the past ones.

import { count } from "../base/amounts.js";
import { button } from "../base/controls.js";
import { fill, h } from "../base/dom.js";
import { clock, periodOf, seconds } from "../base/time.js";
import { changesOf } from "./changing.js";
import { cancel, endingOf } from "./deciding.js";
import { comingOf, sizeText, stateBadge } from "./standing.js";

const FIRST = 5;

export function occurrenceList(scheduling, done) {
  const all = [...new Set([...comingOf(scheduling), ...scheduling.occurrences])];

  function row(each) {
    const act = ([label, open], kind = "") =>
      button(label, () => open(scheduling, done, each.occurrence), {
        kind: `small.${kind}`,
        "aria-label": `${label} ${periodOf(each)}`,
      });
    const stands = each.state === "confirmed";
    const notice = stands && each.preempted_at && `will be preempted at ${clock(seconds(each.preempted_at))}`;
    const remarks = [each.size && sizeText(each.size), notice].filter(Boolean);
    return h(
      "li",
      h(".titled", h("div", h("p", periodOf(each)), h("p.muted", remarks.join(" · "))), stateBadge(each)),
      stands &&
        h(
          ".actions",
          changesOf(each).map((change) => act(change)),
          act([endingOf(each), cancel], "risky"),
        ),
    );
  }

  const element = h("div", { tabindex: -1 });
  const showAll = button(`Show all ${count(all.length, "occurrence")}`, () => show(Infinity), {
    kind: "small",
  });
  const show = (most) =>
    fill(element, h("ul.occurrences", all.slice(0, most).map(row)), all.length > most && h(".rest", showAll));
  return show(FIRST);
}
