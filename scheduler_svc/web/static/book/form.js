// The form that edits a request.

import { link } from "../base/address.js";
import { count, dimensionName, inOrder, isBytes } from "../base/amounts.js";
import { checkbox, field, input, segments, select } from "../base/controls.js";
import { h, refill } from "../base/dom.js";
import { labelsOf } from "../base/ranges.js";
import { HOUR, ZONE, length, now, readLength, readTime, snap, toInput } from "../base/time.js";
import { dimensionsOf } from "../chart/filters.js";
import { ANYWHERE, MOST_TIMES, mayWaitOrPreempt, resourcesOn, switchedTo } from "./request.js";

const SOURCES = [
  ["amount", "Amount"],
  ["workflow", "Workflow"],
];
const LENGTHS = ["1h", "2h", "4h", "8h", "1d", "3d"];
const REPEATS = [
  ["", "Once"],
  ["daily", "Daily"],
  ["weekdays", "On weekdays"],
  ["weekly", "Weekly"],
  ["cron", "By a cron line"],
];
const TIMINGS = [
  [false, "Right away"],
  [true, "At a time"],
];
const STEPS_LISTED = 6;
const IN_ZONE = `In ${ZONE.replaceAll("_", " ")}.`;

/** `change` takes the fields of the request that have changed. The element's `sync` shows the request as it is. */
export function requestForm(request, { me, resources, workflows }, change) {
  const controls = new Controls(request, change);
  const isAmount = () => request.source === "amount";
  const form = h(
    "fieldset.card.request-form",
    { "aria-label": "Request" },
    h(
      "section.stack",
      h("h2", "What"),
      controls.segments(
        "What to book",
        SOURCES,
        () => request.source,
        (source) => change({ source }),
      ),
      controls.when(isAmount, h(".stack", amountFields(controls, resources))),
      controls.when(() => !isAmount(), h(".stack", workflowFields(controls, workflows))),
    ),
    h("section.stack", h("h2", "When"), startFields(controls, me), seriesFields(controls)),
    h("section", field("Title", controls.text("name", { placeholder: "Optional", maxlength: 256 }))),
  );
  return Object.assign(form, { sync: () => controls.sync() });
}

/** Makes controls that change the request, and that `sync` brings up to date with it. */
class Controls {
  #updates = [];

  constructor(request, change) {
    Object.assign(this, { request, change });
  }

  sync() {
    for (const update of this.#updates) update();
  }

  keep(element, update) {
    this.#updates.push(() => update(element));
    return element;
  }

  when(condition, element) {
    return this.keep(element, () => (element.hidden = !condition()));
  }

  /** Setting an equal value would move the caret. */
  valued(element, read) {
    return this.keep(element, () => element.value === read() || (element.value = read()));
  }

  text(name, attributes) {
    const oninput = ({ target }) => this.change({ [name]: target.value });
    return this.valued(input({ oninput, ...attributes }), () => this.request[name]);
  }

  choice(name, choices, changesFor = (value) => ({ [name]: value })) {
    const onchange = ({ target }) => this.change(changesFor(target.value));
    return this.valued(select(choices, { onchange }), () => this.request[name]);
  }

  /** `also` are changes that go with a tick. */
  tick(name, label, hint, also) {
    const onchange = ({ target }) => this.change({ [name]: target.checked, ...(target.checked && also) });
    return this.keep(
      checkbox(label, { onchange }, hint),
      (box) => (box.control.checked = this.request[name]),
    );
  }

  /** An emptied field gives `whenEmpty`, and a half-filled one NaN, for which browsers send no input event. */
  time(name, whenEmpty) {
    const read = () =>
      readTime(element.value) ?? (element.value || element.validity.badInput ? NaN : whenEmpty);
    const onedit = () => Object.is(read(), shown()) || this.change({ [name]: read() });
    const shown = () => this.request[name] && readTime(toInput(this.request[name]));
    const element = input({ type: "datetime-local", oninput: onedit, onkeyup: onedit });
    return this.keep(element, () => {
      if (!Number.isNaN(shown()) && !Object.is(read(), shown()))
        element.value = shown() ? toInput(shown()) : "";
    });
  }

  segments(label, choices, read, onChoose) {
    return this.keep(segments(label, choices, read(), onChoose), (element) => element.choose(read()));
  }
}

function amountFields(controls, resources) {
  const { request, change } = controls;
  const shared = [...Map.groupBy(resources, ({ id }) => id)].filter(([, each]) => each.length > 1);
  const choices = [
    ...(resourcesOn(ANYWHERE, resources).length > 1 ? [[ANYWHERE, "Anywhere that has it"]] : []),
    ...resources.map(({ resource }) => [resource, resource]),
    ...shared.map(([id]) => [`*/${id}`, `${id} at any site`]),
  ];
  if (!choices.some(([value]) => value === request.on)) choices.push([request.on, request.on]);

  // Which fields there are depends on the resource, so they have controls of their own, made anew with it.
  let own;
  const details = controls.keep(h(".stack"), (element) => {
    refill(element, request.on, (on) =>
      sizeFields((own = new Controls(request, change)), resourcesOn(on, resources)),
    );
    own.sync();
  });
  const presets = LENGTHS.map((text) => [readLength(text), length(readLength(text))]);
  const onPreset = (total) => change({ length: LENGTHS.find((text) => readLength(text) === total) });
  return [
    field(
      "Resource",
      controls.choice("on", choices, (on) => switchedTo(on, request, resources)),
    ),
    details,
    h(
      ".field",
      field("Length", controls.text("length")),
      controls.segments("Usual times", presets, () => readLength(request.length), onPreset),
    ),
  ];
}

/** How many nodes, which, and how much of each. What the address asks for has a field, even if nothing offers it. */
function sizeFields(controls, resources) {
  const { request, change } = controls;
  const most = Math.max(0, ...resources.map((each) => each.instances.length));
  const labels = new Map(labelsOf(resources.flatMap((each) => each.instances)));
  const dimensions = inOrder([...dimensionsOf(resources), ...Object.keys(request.demand)]);
  const instances = resources.length === 1 ? resources[0].instances.map(({ id }) => id) : [];
  const choices = (any, values, chosen) => [
    ["", any],
    ...[...new Set([...values, chosen])].filter(Boolean).map((each) => [each, each]),
  ];
  const entryOf = (group, name) => new Map(Object.entries(request[group])).get(name) ?? "";
  const entry = (group, name, element) => {
    element.oninput = () => change({ [group]: { ...request[group], [name]: element.value } });
    return controls.valued(element, () => entryOf(group, name));
  };
  const hardware = [...new Set([...labels.keys(), ...Object.keys(request.where)])]
    .filter((name) => labels.get(name)?.length > 1 || resources.length > 1 || entryOf("where", name))
    .map((name) =>
      field(
        name,
        entry("where", name, select(choices("Any", labels.get(name) ?? [], entryOf("where", name)))),
      ),
    );
  const sizes = dimensions.map((name) =>
    field(dimensionName(name), entry("demand", name, input({ placeholder: "None" }))),
  );
  const nodes = field("Nodes", controls.text("nodes", { type: "number", min: 1, placeholder: "1" }));
  const same = field("All in one", controls.choice("same", choices("Any", labels.keys(), request.same)));
  const instance = field(
    "Instance",
    controls.choice("instance", choices("Any that fits", instances, request.instance)),
  );
  const units = dimensions.some(isBytes) ? " Sizes as in 32Gi or 2TB." : "";
  return [
    h(".field", h(".pair", sizes), h("small", `For each node, or all empty for whole ones.${units}`)),
    (most > 1 || request.nodes || request.same || request.instance) &&
      h(
        ".pair",
        nodes,
        controls.when(() => request.instance || (instances.length > 1 && !(request.nodes > 1)), instance),
        controls.when(() => request.same || (labels.size && request.nodes > 1), same),
      ),
    hardware.length > 0 && h(".pair.hardware", { role: "group", "aria-label": "Hardware" }, hardware),
  ];
}

function workflowFields(controls, workflows) {
  const { request } = controls;
  const upload = h(
    "p.muted",
    "To book one from a file, go to ",
    h("a", { href: link("pipelines") }, "Pipelines"),
    ".",
  );
  if (!workflows.length) return [h("p", "This project has no stored workflows."), upload];
  const line = ({ id, resource, duration_s }) =>
    h("li", h("b", id), h("span.muted", resource), duration_s && h("span", length(duration_s)));
  const steps = controls.keep(h("ol.steps"), (element) =>
    refill(element, request.workflow, (chosen) => {
      const all = workflows.find(({ id }) => id === chosen)?.steps ?? [];
      const rest = all.length - STEPS_LISTED;
      return [
        all.slice(0, STEPS_LISTED).map(line),
        rest > 0 && h("li.muted", `and ${count(rest, "more step")}`),
      ];
    }),
  );
  const choices = workflows.map(({ id, name }) => [id, name ? `${name} (${id})` : id]);
  return [
    field("Stored workflow", controls.choice("workflow", choices)),
    steps,
    upload,
    field(
      "Length",
      controls.text("window", { placeholder: "As long as its steps take" }),
      "A length books every resource for all of it.",
    ),
  ];
}

function startFields(controls, me) {
  const { request, change } = controls;
  const isTimed = () => request.start !== null;
  const onTiming = (timed) => change({ start: timed ? request.start || snap(now() + HOUR, HOUR) : null });
  const priority = controls.text("priority", { type: "number", min: 1, max: 100 });
  const start = field("Start", controls.time("start", NaN), `${IN_ZONE} Or drag it on the timeline.`);
  // One who waits evicts nobody, so each of the two ticks clears the other.
  const urgency = h(
    ".stack",
    controls.tick("wait", "Take the first free time", "It moves earlier if capacity frees up.", {
      preempt: false,
    }),
    me.role !== "user" && [
      controls.tick("preempt", "Preempt if needed", "Evicts bookings of lower priority.", { wait: false }),
      controls.when(() => request.preempt, field("Priority", priority, "From 1 to 100.")),
    ],
  );
  return [
    controls.when(
      () => request.show === "timeline",
      h(".stack", controls.segments("When", TIMINGS, isTimed, onTiming), controls.when(isTimed, start)),
    ),
    controls.when(() => mayWaitOrPreempt(request), urgency),
    field("Finish by", controls.time("finishBy", null), `Optional. ${IN_ZONE}`),
  ];
}

function seriesFields(controls) {
  const { request } = controls;
  const repeats = () => request.repeat;
  const times = controls.text("count", { type: "number", min: 1, max: MOST_TIMES });
  const cron = controls.text("cron", { placeholder: "0 22 * * mon-fri" });
  return [
    h(
      ".pair",
      field("Repeat", controls.choice("repeat", REPEATS)),
      controls.when(repeats, field("How many times", times)),
    ),
    controls.when(
      () => request.repeat === "cron",
      field("Cron line", cron, `Minute, hour, day, month and weekday. ${IN_ZONE}`),
    ),
    controls.when(repeats, controls.tick("skip", "Skip the times that do not fit")),
  ];
}
