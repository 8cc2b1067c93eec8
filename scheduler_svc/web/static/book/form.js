// The form that edits a wish.

import { count, dimensionName, isBytes } from "../base/amounts.js";
import { checkbox, field, input, segments, select } from "../base/controls.js";
import { fill, h } from "../base/dom.js";
import { MINUTE, ZONE, length, now, readTime, snap, toInput } from "../base/time.js";
import { dimensionsOf } from "../chart/filters.js";
import { uploadFields } from "./upload.js";

const SOURCES = [
  ["amount", "Amount"],
  ["workflow", "Workflow"],
  ["upload", "Upload"],
];
const FIRST_DEMAND = { gpu: "1", cpu: "4", storage: "100GB" };
const STEPS_LISTED = 6;

/** `change` takes the fields of the wish that have changed. The element's `sync` shows a change from elsewhere. */
export function wishForm(wish, { me, resources, workflows }, change) {
  const bound = (name, attributes) =>
    input({ value: wish[name], oninput: ({ target }) => change({ [name]: target.value }), ...attributes });
  const ticked = (name, label, hint) =>
    checkbox(
      label,
      { checked: wish[name], onchange: ({ target }) => change({ [name]: target.checked }) },
      hint,
    );

  const sources = {
    amount: h(
      ".stack",
      amountFields(wish, resources, change),
      h(".pair", field("Length", bound("length")), field("Name", bound("name", { placeholder: "Optional" }))),
    ),
    workflow: h(".stack", workflowFields(wish, workflows, change)),
    upload: h(
      ".stack",
      uploadFields(resources, (upload) => change({ upload })),
    ),
  };
  const whole = field(
    "Length",
    bound("window", { placeholder: "As long as its steps take" }),
    "A length books every resource for all of it.",
  );
  const start = input({
    type: "datetime-local",
    oninput: () => readTime(start.value) && change({ start: readTime(start.value) }),
  });
  const startField = field("Start", start, `In ${ZONE.replaceAll("_", " ")}. Or drag it on the timeline.`);
  const timing = segments(
    "When",
    [
      [false, "Right away"],
      [true, "At a time"],
    ],
    false,
    (timed) => change({ start: timed ? (wish.start ?? snap(now() + 60 * MINUTE, 60 * MINUTE)) : null }),
  );
  const priority = field(
    "Priority",
    bound("priority", { type: "number", min: 0, max: 100 }),
    "From 0 to 100.",
  );

  function sync() {
    for (const [source, fields] of Object.entries(sources)) fields.hidden = source !== wish.source;
    whole.hidden = wish.source === "amount";
    priority.hidden = !wish.preempt;
    startField.hidden = !wish.start;
    timing.choose(Boolean(wish.start));
    if (wish.start && readTime(start.value) !== wish.start) start.value = toInput(wish.start);
  }

  const form = h(
    "fieldset.card.wish",
    { "aria-label": "Request" },
    h(
      "section.stack",
      h("h2", "What"),
      segments("What to book", SOURCES, wish.source, (source) => change({ source })),
      Object.values(sources),
      whole,
    ),
    h(
      "section.stack",
      h("h2", "When"),
      timing,
      startField,
      ticked("wait", "Take the first free time", "It moves earlier if capacity frees up."),
      me.role !== "user" && [
        ticked("preempt", "Preempt if needed", "Evicts bookings of lower priority."),
        priority,
      ],
    ),
  );
  return Object.assign(form, { sync });
}

function amountFields(wish, resources, change) {
  const shared = [...Map.groupBy(resources, ({ id }) => id)].filter(([, each]) => each.length > 1);
  const choices = [
    ...resources.map(({ resource }) => [resource, resource]),
    ...shared.map(([id]) => [`*/${id}`, `${id} on any peer`]),
  ];
  if (wish.on && !choices.some(([value]) => value === wish.on)) choices.push([wish.on, wish.on]);
  const details = h(".stack");

  function showDetails() {
    const matching = resources.filter(({ resource, id }) => [resource, `*/${id}`].includes(wish.on));
    const dimensions = dimensionsOf(matching);
    const kept = Object.entries(wish.demand).filter(([name]) => dimensions.includes(name));
    const main = Object.entries(FIRST_DEMAND).filter(([name]) => name === dimensions[0]);
    wish.demand = Object.fromEntries(kept.length ? kept : main);
    const instances = matching.length === 1 ? matching[0].instances.map(({ id }) => [id, id]) : [];
    const amountInput = (name) =>
      input({
        value: new Map(Object.entries(wish.demand)).get(name),
        placeholder: "None",
        oninput: ({ target }) => change({ demand: { ...wish.demand, [name]: target.value } }),
      });
    const instance = select([["", "Any that fits"], ...instances], {
      value: wish.instance,
      onchange: () => change({ instance: instance.value }),
    });
    fill(
      details,
      instances.length > 1 && field("Instance", instance),
      h(
        ".field",
        h(
          ".pair",
          dimensions.map((name) => field(dimensionName(name), amountInput(name))),
        ),
        h(
          "small",
          `${dimensions.some(isBytes) ? "Sizes as in 32Gi or 2TB. " : ""}Leave all empty for a whole instance.`,
        ),
      ),
    );
  }

  function onchange({ target }) {
    Object.assign(wish, { on: target.value, instance: "" });
    showDetails();
    change({});
  }

  showDetails();
  return [field("Resource", select(choices, { value: wish.on, onchange })), details];
}

function workflowFields(wish, workflows, change) {
  if (!workflows.length)
    return h(
      "p.muted",
      "This project has no stored workflows. Upload one, or store some with ",
      h("code", "scheduler-svc apply"),
      ".",
    );
  const steps = h("ol.steps");
  const line = ({ id, resource, duration_s }) =>
    h("li", h("b", id), h("span.muted", resource), duration_s && h("span", length(duration_s)));

  function showSteps() {
    const all = workflows.find(({ id }) => id === wish.workflow)?.steps ?? [];
    const rest = all.length - STEPS_LISTED;
    fill(
      steps,
      all.slice(0, STEPS_LISTED).map(line),
      rest > 0 && h("li.muted", `and ${count(rest, "more step")}`),
    );
  }

  const choices = workflows.map(({ id, name }) => [id, name ? `${name} (${id})` : id]);
  const onchange = ({ target }) => (change({ workflow: target.value }), showSteps());
  showSteps();
  return [field("Stored workflow", select(choices, { value: wish.workflow, onchange })), steps];
}
