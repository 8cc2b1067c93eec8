// The Pipelines view: a workflow file or a stored workflow, its flexible plan, and the card that books it.

import { parameters, remember } from "../base/address.js";
import { count } from "../base/amounts.js";
import { button, heading, notice, panel } from "../base/controls.js";
import { fill, h, refill } from "../base/dom.js";
import { pause } from "../base/poll.js";
import { MINUTE, toInput } from "../base/time.js";
import { plainKinds } from "../base/wording.js";
import { holdCard } from "../book/card.js";
import { ANYWHERE, pipelineForm } from "./form.js";
import { ganttChart } from "./gantt.js";
import { answersTo, withAsked, withQuotes } from "./questions.js";
import { contentOf, keep, kept, readStored, readUpload } from "./source.js";

const TYPING_MS = 250;
const FORMATS = { wfformat: "WfFormat", argo: "Argo", cwl: "CWL" };
const NONE = [];

function listNotice(tone, title, lines = []) {
  const items = lines.map((line) => h("li", withQuotes(line)));
  return items.length > 0 && notice(tone, h("b", title), h("ul", items));
}

export function pipelinesView({ me, signal }) {
  const named = parameters().file;
  // Without `content`, the file is still being opened, could not be, or was chosen in another tab.
  let upload = named ? (kept(named, me) ?? { filename: named, questions: NONE, isLost: true }) : null;
  let reading = {}; // the latest: what was asked as `key`, and then `imported` or a `problem`
  let chart, offered;

  const form = pipelineForm({ signal, onChange: update, onFile });
  const moveTo = (start) =>
    form.set(form.fields.start, start ? toInput(Math.ceil(start / MINUTE) * MINUTE) : "");
  const card = holdCard({ me, signal, onChange: draw, moveTo });
  const findings = h(".stack", { role: "status" });
  const drawing = h("div");
  const plan = Object.assign(panel("Plan", null, drawing), { hidden: true });

  const isStored = () => form.workflowId !== null;
  const nameOf = () => (isStored() ? form.workflowId : upload?.filename);
  const questions = () => (!isStored() && upload?.questions) || NONE;

  async function onFile(file) {
    // A mended file keeps the answers that were given for it.
    const answered = file.name === upload?.filename ? upload.questions.filter((each) => each.answer) : NONE;
    const chosen = (upload = { filename: file.name, questions: answered });
    update();
    await contentOf(file).then(
      (content) => (chosen.content = content),
      (problem) => (chosen.problem = problem),
    );
    update();
  }

  function update() {
    if (signal.aborted) return;
    if (!isStored() && upload && !upload.isLost) keep(upload, me);
    remember({ file: isStored() ? null : upload?.filename });
    const [own, answers] = [form.importing, answersTo(questions())];
    const mistake = own.mistake ?? answers.mistake;
    const terms = { ...own.terms, ...answers.terms };
    const source = isStored() ? form.workflowId : upload?.content != null && upload;
    const key = JSON.stringify(terms);
    if (mistake || !source) reading = { mistake, problem: !isStored() && upload?.problem };
    else if (source !== reading.source || key !== reading.key) read((reading = { source, key }), terms);
    show();
  }

  async function read(attempt, terms) {
    const { source } = attempt;
    await pause(TYPING_MS);
    if (attempt !== reading) return;
    try {
      attempt.imported = await (isStored() ? readStored : readUpload)(source, terms);
    } catch (problem) {
      if (problem.status === undefined) throw problem;
      attempt.problem = problem;
      if (problem.questions) source.questions = withAsked(source.questions, problem.questions);
    }
    if (attempt === reading) update();
  }

  const lacksLengths = () => reading.imported?.workflow.steps?.some((step) => !step.duration_s);

  /** What the card is to check, or why there is nothing. */
  function question() {
    const { imported, problem } = reading;
    const name = nameOf();
    const { terms, mistake = reading.mistake } = form.planning;
    const say = (title, mistake) => ({ title, mistake });
    if (!name)
      return say("Choose a workflow", "Each step is planned on its own, so that the whole ends early.");
    if (!isStored() && upload.isLost)
      return say(
        `Choose ${name} again`,
        "A file stays only in the tab in which it was chosen, if it is small.",
      );
    if (mistake) return say("Check the form", mistake);
    if (problem?.questions || lacksLengths())
      return say(`${name} leaves something open`, "Answer under “What it leaves open”, to see the plan.");
    if (problem) {
      const isInFile = problem.status === 400 && problem.code !== "not_installed" && !isStored();
      const advice = isInFile ? " Mend the file, and choose it again." : "";
      const cause = withQuotes(plainKinds(problem.detail)).replace(/(?<![.?]):?$/, ".");
      return { ...say(`${name} cannot be planned`, cause + advice), refused: true };
    }
    if (!imported) return say(`Reading ${name}…`, "Its plan follows.");
    const { workflow, workflowId, format } = imported;
    const steps = count(workflow.steps?.length ?? 0, "step");
    return {
      workflowId,
      request: {
        layout: "flexible",
        ...terms,
        name: workflow.name ? null : name,
        ...(!workflowId && { workflow }),
      },
      sentence: `${workflow.name || name}: ${steps}${format in FORMATS ? `, read as ${FORMATS[format]}` : ""}.`,
    };
  }

  function show() {
    const { imported, problem } = reading;
    const format = imported?.format ?? problem?.format;
    form.describe({ name: upload?.filename, format, questions: questions(), lacksLengths: lacksLengths() });
    refill(findings, [problem?.notes, imported?.warnings], ([notes, warnings]) => [
      listNotice("bad", "Where it goes wrong", notes),
      listNotice("warn", "Left out or assumed", warnings),
    ]);
    card.ask(question());
  }

  /** The ways forward from a refusal: `[label, field, value]`, or only a label for reading the file again. */
  function waysForward() {
    const { imported, problem } = reading;
    const { on, storage, finish_by: deadline, wait } = form.fields;
    if (card.scheduling) return [];
    if (problem) return [400, 404, 413].includes(problem.status) ? [] : [["Try again"]];
    // An unknown site counts as `available`, and yet gives no plan.
    if (!imported || !card.result || card.result.status === "available") return [];
    const isBusy = card.result.status === "busy";
    const isPlaced = (items = []) => items.some((each) => each.resource !== ANYWHERE);
    return [
      isBusy && deadline.value && ["Drop the deadline", deadline, ""],
      isBusy && wait.value && ["Allow any wait", wait, ""],
      isPlaced(imported.workflow.steps) && ["Run its steps anywhere", on, ANYWHERE],
      !isBusy && isPlaced(imported.workflow.storage) && ["Keep its files anywhere", storage, ANYWHERE],
    ].filter(Boolean);
  }

  function draw() {
    form.element.disabled = card.locked;
    const ways = waysForward();
    const take = (control, value) => (control ? form.set(control, value) : ((reading = {}), update()));
    const labels = ways.map(([label]) => label).join();
    if (labels !== offered)
      card.offer(ways.map(([label, ...change]) => button(label, () => take(...change))));
    offered = labels;
    const shown = card.scheduling ?? card.result;
    plan.hidden = !shown?.bookings?.length;
    plan.ariaBusy = !card.scheduling && !card.current;
    if (plan.hidden) return;
    if (chart) chart.show(shown);
    else fill(drawing, (chart = ganttChart(shown)));
  }

  update();
  return [
    heading("Pipelines", "Plan a workflow step by step, around what is booked already."),
    h(".desk.pipelines", form.element, h(".stack", card.element, findings, plan, card.details)),
  ];
}
