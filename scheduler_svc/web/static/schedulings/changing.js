// Extending, moving and resizing a scheduling, or occurrences of a series.

import { count, dimensionName, inOrder, missingUnit, quantity } from "../base/amounts.js";
import { call, withQuery } from "../base/api.js";
import { button, checkbox, field, input, select, toast } from "../base/controls.js";
import { h } from "../base/dom.js";
import {
  DAY,
  HOUR,
  ZONE,
  daysLater,
  iso,
  length,
  moment,
  now,
  periodOf,
  readTime,
  seconds,
  toInput,
} from "../base/time.js";
import { plain } from "../base/wording.js";
import { propose } from "./proposal.js";
import { comingOf, isRunning, nameOf, pathOf, sizeText } from "./standing.js";

const COMPUTE = ["gpu", "cpu", "memory"];

/** The occurrence with this number, or else the whole. */
const partOf = (scheduling, number) =>
  scheduling.occurrences?.find((each) => each.occurrence === number) ?? scheduling;

const stateOf = (part) => periodOf(part) + (part.size ? ` · ${sizeText(part.size)}` : "");

/**
 * `editorOf(part)` gives the dialog's `verb` and `fields`, and these functions:
 *
 *   body()            the change, or a sentence that says what the fields lack
 *   offer(other)      the label for an alternative that the service has found
 *   show(other)       puts that alternative into the fields
 *   verbFor(changed)  optional: a truer verb for this outcome
 */
const changing = (editorOf) =>
  function open(scheduling, done, occurrence) {
    const part = partOf(scheduling, occurrence);
    const editor = editorOf(part);
    const { verb } = editor;
    let taken; // an alternative, which may have a start that the fields cannot show
    const fields = h(".stack", { oninput: () => (taken = null) }, editor.fields);
    const alsoMoves = ({ start }) => verb !== "Move" && start && start !== part.start;
    const later = isRunning(part) ? [] : comingOf(scheduling).filter((each) => each.start > part.start);
    const onwards = checkbox(
      `Also the ${count(later.length, "later occurrence")}`,
      {},
      "Each changes alike, or none does.",
    );
    const keep = checkbox("Stay on the same instances", {});
    onwards.hidden = !later.length;
    keep.hidden = true;

    function asked() {
      const wanted = taken ?? editor.body();
      if (typeof wanted === "string") return wanted;
      const query = { occurrence, onwards: onwards.control.checked || null };
      return { body: { ...wanted, keep_instances: keep.control.checked }, query };
    }

    function describe({ scheduling: after, occurrences = [], losses, changes_instances: moves }) {
      const changed = partOf(after, occurrence);
      const others = occurrences.filter((each) => each !== occurrence).length;
      const which = others
        ? ` ${count(others, "later occurrence")} would change alike.`
        : " The other occurrences stay as they are.";
      const subject = after === changed ? "It" : "This occurrence";
      keep.hidden &&= !moves || isFlexible(scheduling) || isRunning(part) || verb === "Resize";
      return {
        said: h("p", `${subject} would be `, h("b", stateOf(changed)), ".", after !== changed && which),
        verb: alsoMoves(changed) ? `Move and ${verb.toLowerCase()}` : (editor.verbFor?.(changed) ?? verb),
        danger: Boolean(losses),
      };
    }

    /** It binds the change to what was shown. The price of a new size while it runs goes by the second. */
    async function carryOut({ body, query }, preview, reason) {
      const changed = await call("PATCH", withQuery(pathOf(scheduling), query), {
        ...body,
        reason,
        revision: scheduling.revision,
        keep_instances: !preview.changes_instances && !isFlexible(scheduling),
        max_price: isRunning(part) ? undefined : preview.scheduling.price,
      });
      toast(`Now ${stateOf(partOf(changed, occurrence))}`);
      changed.warnings?.forEach((each) => toast(plain(each), "warn"));
      done();
    }

    const offer = (other) => [
      alsoMoves(other)
        ? `Move it to ${moment(seconds(other.start))}, where all of it fits`
        : editor.offer(other),
      () => editor.show((taken = other)),
    ];

    function restart(fresh) {
      done();
      if (["held", "confirmed"].includes(partOf(fresh, occurrence).state)) open(fresh, done, occurrence);
    }

    const title = `${verb}: ${part === scheduling ? "" : "an occurrence of "}${nameOf(scheduling)}`;
    const proposal = { title, verb, asked, describe, carryOut, offer, restart };
    propose(scheduling, proposal, h("p.muted", `It is now ${stateOf(part)}.`), fields, onwards, keep);
  };

const isFlexible = ({ layout }) => layout === "flexible";

/** An input for `edge`, "start" or "end", with buttons that step it. An open end steps from `origin`. */
function timeEditor({ edge, present, origin, steps, hint }) {
  let chosen; // to the second, which the input cannot show
  const time = input({ type: "datetime-local", oninput: () => (chosen = readTime(time.value)) });
  const choose = (value) => (time.value = (chosen = value) ? toInput(value) : "");
  const quick = (step) =>
    button(`${step < 0 ? "−" : "+"} ${length(Math.abs(step))}`, () => {
      const from = chosen ?? present ?? origin;
      choose(step % DAY ? from + step : daysLater(from, step / DAY));
      stepper.dispatchEvent(new Event("input", { bubbles: true }));
    });
  const stepper = h(".actions", steps.map(quick));
  choose(present);
  return {
    fields: [field(`New ${edge}`, time, `In ${ZONE}. ${hint}`), stepper],
    body: () => (chosen && chosen !== present ? { [edge]: iso(chosen) } : `Choose the new ${edge}.`),
    show: (other) => choose(seconds(other[edge])),
  };
}

const extend = changing(({ start, end }) => ({
  ...timeEditor({
    edge: "end",
    present: end ? seconds(end) : null,
    origin: Math.max(now(), seconds(start)),
    steps: [-HOUR, HOUR, 4 * HOUR, DAY],
    hint: end ? "An earlier end shortens it." : "Once it has an end, it is given back then.",
  }),
  verb: end ? "Extend" : "Set an end",
  verbFor: (changed) => (changed.end < end ? "Shorten" : null),
  offer: (other) => `Extend as far as it fits, to ${moment(seconds(other.end))}`,
}));

const move = changing((part) => ({
  ...timeEditor({
    edge: "start",
    present: seconds(isFlexible(part) ? (stepsToCome(part)[0] ?? part.start) : part.start),
    steps: [-DAY, -HOUR, HOUR, DAY],
    hint: isFlexible(part)
      ? "The steps that have not started are planned again from then."
      : "It keeps its length.",
  }),
  verb: "Move",
  offer: (other) => `Start at ${moment(seconds(other.start))}`,
}));

/** The starts of the steps that have not begun, soonest first. */
const stepsToCome = ({ bookings }) =>
  bookings
    .map((each) => each.start)
    .filter((start) => seconds(start) > now())
    .sort();

const resize = changing((part) => {
  const { demand = {}, nodes = 1, copies = 1 } = part.size;
  const isStorage = "storage" in demand;
  const written = (name) => (demand[name] ? quantity(name, demand[name]) : "");
  const names = inOrder([...Object.keys(demand), ...(isStorage ? [] : COMPUTE)]);
  const amounts = Object.fromEntries(names.map((name) => [name, input({ value: written(name) })]));
  const number = input({ type: "number", min: 1, value: nodes * copies });
  const kind = select(
    [
      ["nodes", "nodes, each its own instance"],
      ["copies", "copies, which may share one"],
    ],
    { value: copies > 1 ? "copies" : "nodes" },
  );

  function body() {
    const edited = names.filter((name) => amounts[name].value.trim() !== written(name));
    const many = Number(number.value);
    if (!Number.isInteger(many) || many < 1) return "Give a whole number of nodes or copies.";
    const recounted = many !== nodes * copies || many !== { nodes, copies }[kind.value];
    if (!edited.length && !recounted) return "Change an amount, or the number of nodes or copies.";
    const newDemand = Object.fromEntries(edited.map((name) => [name, amounts[name].value.trim() || 0]));
    const unitAdvice = missingUnit(newDemand);
    if (unitAdvice) return unitAdvice;
    return { ...(edited.length > 0 && { demand: newDemand }), ...(recounted && { [kind.value]: many }) };
  }

  const sizeOf = (other) => ({
    ...(other.nodes || other.copies ? { nodes: other.nodes, copies: other.copies } : part.size),
    demand: other.demand ? { ...demand, ...other.demand } : part.size.demand,
  });

  function show(other) {
    number.value = other.nodes ?? other.copies ?? nodes * copies;
    for (const [name, given] of Object.entries(other.demand ?? {}))
      amounts[name].value = typeof given === "number" ? quantity(name, given) : given;
  }

  const hint = isRunning(part) ? "It runs, so it stays where it is, and the new size holds from now." : "";
  const fields = [
    h(
      ".pair",
      names.map((name) => field(dimensionName(name), amounts[name])),
    ),
    !isStorage && h(".pair.wide", field("How many", number), field("Of which kind", kind)),
    h(
      "small",
      isStorage ? "As in 500GB. " : "Amounts are for each node or copy, with memory as in 32Gi. ",
      hint,
    ),
  ];
  const offer = (other) => `Take as much as fits: ${sizeText(sizeOf(other))}`;
  return { verb: "Resize", fields, body, offer, show };
});

/** The label and the dialog of each change that the service allows, of a scheduling or an occurrence. */
export function changesOf(part) {
  if (isFlexible(part)) return stepsToCome(part).length ? [["Move", move]] : [];
  return [
    [part.end ? "Extend" : "Set an end", extend],
    !isRunning(part) && ["Move", move],
    part.size && ["Resize", resize],
  ].filter(Boolean);
}
