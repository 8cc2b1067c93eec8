// What a file leaves open, as fields of the form, and the answers as the service takes them.

import { field, input, select } from "../base/controls.js";
import { readLength } from "../base/time.js";

const YES_OR_NO = [
  ["yes", "Yes"],
  ["no", "No"],
];
const asTyped = (text) => text;
// `read` gives null for an answer that is not `like` what it should be.
const KINDS = {
  name: { label: () => "Workflow to run", read: asTyped },
  entrypoint: { label: () => "Template to start from", read: asTyped },
  parameters: { label: (key) => `Value of ${key}`, read: asTyped },
  conditions: { label: (key) => `Does ${key} run?`, read: (text) => text === "yes", choices: YES_OR_NO },
  loop_sizes: {
    label: (key) => `Rounds of ${key}`,
    read: (text) => (/^\d{1,9}$/.test(text) ? Number(text) : null),
    like: "a whole number",
  },
  durations: { label: (key) => `Length of ${key}`, read: readLength, like: "a length, as in 30 min" },
};

const identity = (question) => `${question.field} ${question.key}`;

export const isOfLength = (question) => question.field === "durations";

/** The service names a file's fields in backticks. */
export const withQuotes = (text) => text.replace(/`([^`]+)`/g, "“$1”");

/** A question stays once it is answered, so that the answer can be changed. */
export function withAsked(questions, asked) {
  const known = new Set(questions.map(identity));
  return [...questions, ...asked.filter((each) => !known.has(identity(each)))];
}

/** `{terms, mistake}` */
export function answersTo(questions) {
  const terms = {};
  for (const { field, key, answer } of questions.filter((each) => each.answer?.trim())) {
    const { label, read, like } = KINDS[field];
    const value = read(answer.trim());
    if (value === null) return { mistake: `“${label(key)}” must be ${like}.` };
    terms[field] = key ? { ...terms[field], [key]: value } : value;
  }
  return { terms };
}

export function questionField(question, onAnswer) {
  const kind = KINDS[question.field];
  const choices = question.choices?.map((each) => [each, each]) ?? kind.choices;
  const attributes = {
    value: question.answer ?? "",
    "data-key": identity(question),
    oninput: ({ target }) => ((question.answer = target.value), onAnswer()),
  };
  return field(
    kind.label(question.key),
    choices ? select([["", "Choose…"], ...choices], attributes) : input(attributes),
    question.key && !isOfLength(question) && withQuotes(question.cause),
  );
}
