// The form that edits a request.

import { count, dimensionName, isBytes } from "../base/amounts.js";
import { checkbox, field, input, segments, select } from "../base/controls.js";
import { fill, h } from "../base/dom.js";
import { labelsOf } from "../base/ranges.js";
import { MINUTE, ZONE, length, now, readTime, snap, toInput } from "../base/time.js";
import { dimensionsOf } from "../chart/filters.js";

const SOURCES = [
  ["amount", "Amount"],
  ["workflow", "Workflow"],
];
const FIRST_DEMAND = { gpu: "1", cpu: "4", storage: "100GB" };
const STEPS_LISTED = 6;

/** `change` takes the fields of the request that have changed. The element's `sync` shows a change from elsewhere. */
export function requestForm(request, { me, resources, workflows }, change) {
  const bound = (name, attributes) =>
    input({ value: request[name], oninput: ({ target }) => change({ [name]: target.value }), ...attributes });
  const ticked = (name, label, hint) =>
    checkbox(
      label,
      { checked: request[name], onchange: ({ target }) => change({ [name]: target.checked }) },
      hint,
    );

  const sources = {
    amount: h(
      ".stack",
      amountFields(request, resources, change),
      h(".pair", field("Length", bound("length")), field("Name", bound("name", { placeholder: "Optional" }))),
    ),
    workflow: h(".stack", workflowFields(request, workflows, change)),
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
    (timed) => change({ start: timed ? (request.start ?? snap(now() + 60 * MINUTE, 60 * MINUTE)) : null }),
  );
  const priority = field(
    "Priority",
    bound("priority", { type: "number", min: 0, max: 100 }),
    "From 0 to 100.",
  );

  function sync() {
    for (const [source, fields] of Object.entries(sources)) fields.hidden = source !== request.source;
    whole.hidden = request.source === "amount";
    priority.hidden = !request.preempt;
    startField.hidden = !request.start;
    timing.choose(Boolean(request.start));
    if (request.start && readTime(start.value) !== request.start) start.value = toInput(request.start);
  }

  const form = h(
    "fieldset.card.request-form",
    { "aria-label": "Request" },
    h(
      "section.stack",
      h("h2", "What"),
      segments("What to book", SOURCES, request.source, (source) => change({ source })),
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

function amountFields(request, resources, change) {
  const shared = [...Map.groupBy(resources, ({ id }) => id)].filter(([, each]) => each.length > 1);
  const choices = [
    ...resources.map(({ resource }) => [resource, resource]),
    ...shared.map(([id]) => [`*/${id}`, `${id} on any peer`]),
  ];
  if (request.on && !choices.some(([value]) => value === request.on)) choices.push([request.on, request.on]);
  const details = h(".stack");

  function showDetails() {
    const matching = resources.filter(({ resource, id }) => [resource, `*/${id}`].includes(request.on));
    const dimensions = dimensionsOf(matching);
    const kept = Object.entries(request.demand).filter(([name]) => dimensions.includes(name));
    const main = Object.entries(FIRST_DEMAND).filter(([name]) => name === dimensions[0]);
    request.demand = Object.fromEntries(kept.length ? kept : main);
    const instances = matching.length === 1 ? matching[0].instances.map(({ id }) => [id, id]) : [];
    const amountInput = (name) =>
      input({
        value: new Map(Object.entries(request.demand)).get(name),
        placeholder: "None",
        oninput: ({ target }) => change({ demand: { ...request.demand, [name]: target.value } }),
      });
    const instance = select([["", "Any that fits"], ...instances], {
      value: request.instance,
      onchange: () => change({ instance: instance.value }),
    });
    fill(
      details,
      instances.length > 1 && field("Instance", instance),
      nodeFields(request, matching, change),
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
    Object.assign(request, { on: target.value, instance: "", nodes: "", where: {}, same: "" });
    showDetails();
    change({});
  }

  showDetails();
  return [field("Resource", select(choices, { value: request.on, onchange })), details];
}

/** How many instances, and which. The amounts are for each of them. */
function nodeFields(request, resources, change) {
  const labels = labelsOf(resources.flatMap((each) => each.instances));
  const most = Math.max(0, ...resources.map((each) => each.instances.length));
  const choice = (values, value, onChoose) =>
    select([["", "Any"], ...[...new Set([...values, value])].filter(Boolean).map((each) => [each, each])], {
      value,
      onchange: ({ target }) => onChoose(target.value),
    });
  const nodes = input({
    type: "number",
    min: 1,
    max: most,
    value: request.nodes,
    placeholder: "1",
    oninput: () => change({ nodes: nodes.value }),
  });
  const names = labels.map(([name]) => name);
  const chosen = new Map(Object.entries(request.where));
  const wanted = ([name, values]) =>
    field(
      name,
      choice(values, chosen.get(name) ?? "", (value) =>
        change({ where: { ...request.where, [name]: value } }),
      ),
    );
  return (
    most > 1 &&
    h(
      ".pair",
      field("Nodes", nodes),
      names.length > 0 &&
        field(
          "All in one",
          choice(names, request.same, (same) => change({ same })),
        ),
      labels.filter(([name, values]) => values.length > 1 || chosen.has(name)).map(wanted),
    )
  );
}

function workflowFields(request, workflows, change) {
  if (!workflows.length)
    return h(
      "p.muted",
      "This project has no stored workflows. Store some with ",
      h("code", "scheduler-svc apply"),
      ".",
    );
  const steps = h("ol.steps");
  const line = ({ id, resource, duration_s }) =>
    h("li", h("b", id), h("span.muted", resource), duration_s && h("span", length(duration_s)));

  function showSteps() {
    const all = workflows.find(({ id }) => id === request.workflow)?.steps ?? [];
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
  return [field("Stored workflow", select(choices, { value: request.workflow, onchange })), steps];
}
