// The form of the Pipelines view. Its fields are kept in the address, under their names.

import { parameters, remember } from "../base/address.js";
import { all, some } from "../base/api.js";
import { field, input, options, segments, select } from "../base/controls.js";
import { fill, h } from "../base/dom.js";
import { untilLoaded } from "../base/poll.js";
import { distinct } from "../base/ranges.js";
import { iso, readLength, readTime, toInput } from "../base/time.js";
import { isOfLength, questionField } from "./questions.js";

export const ANYWHERE = "*/*";

const MOST_STORED = 200;
const SOURCES = [
  [false, "Upload a file"],
  [true, "Stored"],
];

/** `onChange` is called when a field changes, and `onFile` with each file that is chosen. */
export function pipelineForm({ signal, onChange, onFile }) {
  const given = parameters();
  let isStored = Boolean(given.workflow);
  let hasAskedForStored = false;
  let isForeign = false; // whether the file is in another's format, which names no resources
  let resources = [];
  let shownQuestions;

  const chooser = (value = "") => select([[value, value]], { oninput: changed });
  const timeInput = (text) => {
    const value = readTime(text) ? toInput(readTime(text)) : "";
    // A time that is half typed fires no input event.
    return input({ type: "datetime-local", value, oninput: changed, onblur: changed });
  };
  const fields = {
    workflow: chooser(given.workflow),
    on: chooser(given.on),
    storage: chooser(given.storage),
    length: input({ value: given.length, placeholder: "30 min", oninput: changed }),
    start: timeInput(given.start),
    finish_by: timeInput(given.finish_by),
    wait: input({ value: given.wait, placeholder: "No limit", oninput: changed }),
  };
  const file = input({ type: "file", "aria-label": "Workflow file", onchange: takeFile });
  const filename = h("b");
  const uploading = h(
    ".stack",
    h("label.drop", file, filename, h("span", "Choose a file, or drop it here")),
    h("small", "Our own format in JSON or YAML, WfFormat, Argo Workflows, or packed CWL."),
  );
  const storedNote = h("small", { role: "status" }, "Loading the stored workflows…");
  const choosing = h(".stack", field("Stored workflow", fields.workflow), storedNote);
  const lengthField = field("Length of steps that have none", fields.length);
  const [asked, lengths] = [h(".stack"), h(".stack")];
  const stepByStep = h("details", h("summary", "Give lengths step by step"), lengths);
  const open = h("section.stack", h("h2", "What it leaves open"), asked, lengthField, stepByStep);
  const element = h(
    "fieldset.card.request-form",
    { "aria-label": "Pipeline" },
    h(
      "section.stack",
      segments("Source", SOURCES, isStored, (value) => ((isStored = value), showSource(), changed())),
      uploading,
      choosing,
    ),
    open,
    h("section.stack", field("Run its steps", fields.on), field("Keep its files", fields.storage)),
    h(
      "section.stack",
      field("Not before", fields.start, "Empty means as soon as it can."),
      field("Finish by", fields.finish_by),
      field("Longest wait", fields.wait, "Of a step that is ready, as in 2 h, or 0."),
    ),
  );

  const timeOf = (name) => readTime(fields[name].value) && iso(readTime(fields[name].value));

  function changed() {
    const typed = Object.fromEntries(Object.entries(fields).map(([name, each]) => [name, each.value]));
    const times = { start: timeOf("start"), finish_by: timeOf("finish_by") };
    remember({ ...typed, ...times, workflow: isStored ? typed.workflow : null });
    onChange();
  }

  // The input is emptied, or choosing the same file again after mending it would be no change.
  function takeFile() {
    const [chosen] = file.files;
    file.value = "";
    if (chosen) onFile(chosen);
  }

  /** The present value stays a choice, even if the service does not list it. */
  function offer(control, choices) {
    const { value } = control;
    fill(control, options(choices.some(([each]) => each === value) ? choices : [...choices, [value, value]]));
    control.value = value;
  }

  function showPlaces() {
    const places = (kind) => {
      const names = distinct(resources.filter((each) => each.kind === kind).map((each) => each.resource));
      const peers = distinct(names.map((name) => name.split("/")[0]));
      return [
        [ANYWHERE, "Anywhere"],
        ...peers.map((peer) => [`${peer}/*`, `Anywhere at ${peer}`]),
        ...names.map((name) => [name, `On ${name}`]),
      ];
    };
    const own = "Where the workflow says";
    offer(fields.on, [["", isForeign ? "Anywhere, as it does not say" : own], ...places("compute")]);
    offer(fields.storage, [["", isForeign ? "Book no storage" : own], ...places("storage")]);
  }

  function showSource() {
    [uploading.hidden, choosing.hidden] = [isStored, !isStored];
    if (!isStored || hasAskedForStored) return;
    hasAskedForStored = true;
    untilLoaded({ signal, onProblem: ({ message }) => fill(storedNote, message) }, async () => {
      const { items, more } = await some("v1/workflows", {}, MOST_STORED);
      const named = ({ id, name }) => [id, name ? `${id}: ${name}` : id];
      offer(fields.workflow, [["", "Choose…"], ...items.map(named)]);
      if (more)
        fill(storedNote, `These are the first ${MOST_STORED}. Name another as ?workflow=ID in the address.`);
      else
        fill(storedNote, !items.length && "This project has none. Store one with scheduler-svc apply FILE.");
    });
  }

  untilLoaded({ signal }, async () => {
    resources = await all("v1/resources");
    showPlaces();
  });
  showPlaces();
  showSource();

  return {
    element,
    fields,

    /** The id of the stored workflow that is chosen, "" while none is, and null for a file. */
    get workflowId() {
      return isStored ? fields.workflow.value : null;
    },

    /** `{terms, mistake}`, for reading the file. */
    get importing() {
      const length = fields.length.value.trim();
      if (length && !readLength(length))
        return { mistake: "Give the steps a length with a unit, as in 30 min." };
      const [compute, storage] = [fields.on.value || null, fields.storage.value || null];
      return { terms: { compute, storage, default_duration_s: readLength(length) } };
    },

    /** `{terms, mistake}`, for the check. */
    get planning() {
      if (
        [fields.start, fields.finish_by].some(
          (each) => each.validity.badInput || (each.value && !readTime(each.value)),
        )
      )
        return { mistake: "A time is incomplete. Give its date and its hour, or empty it." };
      const wait = fields.wait.value.trim();
      const most = /^0+\s*[a-z]*$/i.test(wait) ? 0 : readLength(wait);
      if (wait && most === null) return { mistake: "Give the longest wait with a unit, as in 2 h." };
      return { terms: { start: timeOf("start"), finish_by: timeOf("finish_by"), max_wait_s: most } };
    },

    set(control, value) {
      control.value = value;
      changed();
    },

    /** Fit the form to what is known of the workflow. */
    describe({ name, format, questions, lacksLengths }) {
      filename.textContent = name ?? "";
      if (format && isForeign !== (format !== "native")) {
        isForeign = !isForeign;
        showPlaces();
      }
      if (questions !== shownQuestions) {
        const fieldsOf = (test) => questions.filter(test).map((each) => questionField(each, onChange));
        fill(
          asked,
          fieldsOf((each) => !isOfLength(each)),
        );
        fill(lengths, fieldsOf(isOfLength));
        shownQuestions = questions;
      }
      stepByStep.hidden = !questions.some(isOfLength);
      const isInUse = fields.length.value || document.activeElement === fields.length;
      lengthField.hidden = stepByStep.hidden && !lacksLengths && !isInUse;
      open.hidden = lengthField.hidden && !questions.length;
    },
  };
}
