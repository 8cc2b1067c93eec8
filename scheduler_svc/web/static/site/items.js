// The one way to list, edit and remove the site's items.
//
// A `kind` describes one sort of item:
//   title, noun, path     "Quotas", "quota", "v1/quotas"
//   add                   the label of the button for a new one, if there is one
//   empty                 a title and a sentence for an empty list
//   columns, row(item)    its table
//   names                 what users call each field that can be set
//   form(item, context)   gives `{content, read}`
//   removal(item)         what removing it does, if it can be removed
// and where needed:
//   listQuery, itemQuery  the parameters with which they are read
//   context()             loads what the form offers as choices
//   editable(item), written(draft)   convert between the service's shape and the form's
//   review({before, after, tryOut})  what a save would do, if that needs a yes. It gives the dialog's `title`, `verb`,
//                         `danger` and `content`, a `key` that changes with the facts, and fields to add as `consent`
//   verb                  the label of the form's button, if it is not "Save"
//   whenInTheWay          what to do about bookings that stand in the way

import { get, remove, save, some, withQuery } from "../base/api.js";
import { button, notice, table, toast } from "../base/controls.js";
import { dialog } from "../base/dialog.js";
import { fill, h, state } from "../base/dom.js";
import { victimTable } from "../base/tables.js";
import { plain } from "../base/wording.js";
import { conflictNotice } from "./conflict.js";
import { textField } from "./fields.js";
import { livePanel } from "./live.js";
import { changes, withEdit } from "./merge.js";

const PAGE = 100;
const GONE = 404;
const CHANGED = 412;
const REFUSALS = [400, 409, CHANGED];

export function itemPanel(kind, signal) {
  let most = PAGE;
  const refresh = () => element.refresh();

  function actions({ id }) {
    const action = (verb, run, style) =>
      button(verb, () => run(kind, id, refresh), {
        kind: style,
        "aria-label": `${verb} the ${kind.noun} ${id}`,
      });
    return h(
      ".actions",
      action("Edit", edit, "small"),
      kind.removal && action("Remove", askToRemove, "small.risky"),
    );
  }

  function render({ items, more }) {
    if (!items.length) return state(...kind.empty);
    const showMore = () => ((most += PAGE), refresh());
    return [
      table(
        [...kind.columns, ""],
        items.map((item) => [...kind.row(item), actions(item)]),
      ),
      more &&
        h(
          ".actions.rest",
          h("p.muted", `These are the first ${items.length}.`),
          button("Show more", showMore),
        ),
    ];
  }

  const element = livePanel({
    title: kind.title,
    what: `the ${kind.title.toLowerCase()}`,
    signal,
    actions: kind.add && button(kind.add, () => edit(kind, null, refresh), { symbol: "plus" }),
    load: () => some(kind.path, kind.listQuery, most),
    render,
  });
  return element;
}

/** The item as it is now, or null if there is none. */
async function current(kind, id) {
  try {
    return await get(`${kind.path}/${id}`, kind.itemQuery);
  } catch (problem) {
    if (problem.status === GONE) return null;
    throw problem;
  }
}

const refusal = (kind, { message, bookings }) => [
  notice("bad", h("p", message), bookings && h("p", kind.whenInTheWay)),
  bookings && victimTable(bookings),
];

/** Thrown to keep a dialog open, with this under its form. */
const stayOpen = (...content) => Object.assign(new Error("Not done yet"), { content });

const explainer = (kind) => (problem) => problem.content ?? h(".stack", refusal(kind, problem));

/** Resolves to whether the user agreed. */
const agreed = ({ title, verb, danger, content }) =>
  new Promise((resolve) => {
    let yes = false;
    const form = dialog({ title, verb, danger, submit: () => (yes = true) }, content);
    form.closest("dialog").addEventListener("close", () => resolve(yes));
  });

/** The service names an entry of a list by its place, which the form does not show. */
const withIds = (text, body) =>
  text.replace(/`(\w+)\[(\d+)\]\.?([^`]*)`/g, (whole, list, at, rest) => {
    const entry = body[list]?.[at];
    if (entry == null) return whole;
    const name = typeof entry === "string" ? `“${entry}”` : (entry.id ?? `number ${Number(at) + 1}`);
    return rest ? `\`${rest}\` of ${name}` : name;
  });

async function edit(kind, givenId, done) {
  const { editable = (item) => item, written = (draft) => draft } = kind;
  const [found, context] = await Promise.all([givenId && current(kind, givenId), kind.context?.()]);
  if (givenId && !found) {
    done();
    throw new Error(`Somebody has removed the ${kind.noun} ${givenId}`);
  }
  const id = textField("Id", "", {
    required: true,
    pattern: "[A-Za-z0-9_\\-]{1,128}",
    hint: "Letters, digits, - and _",
  });
  const [news, fields] = [h("div", { tabindex: -1 }), h(".stack")];
  let item = found; // the version that a save replaces
  let draft, form;

  function show(next) {
    draft = next;
    form = kind.form(draft ?? {}, context);
    fill(fields, form.content);
  }

  /** Only what differs from an untouched form is an edit, so no form can lose what it does not show. */
  async function edited() {
    const typed = await form.read();
    return draft ? withEdit(draft, await kind.form(draft, context).read(), typed) : typed;
  }

  async function put(path, mine) {
    const body = written(mine);
    const send = (query, more) =>
      save(withQuery(path, query), item ?? {}, { ...body, ...more }).catch((problem) => {
        throw Object.assign(problem, { message: plain(withIds(problem.detail ?? problem.message, body)) });
      });
    const review = () =>
      kind.review?.({ before: item && editable(item), after: mine, tryOut: () => send({ dry_run: true }) });
    // Bookings may come while the question is open, so it is asked until the answer covers what would happen.
    let [question, accepted] = [await review(), null];
    while (question && question.key !== accepted?.key) {
      const renewed = accepted && notice("warn", "This has changed while you were reading. Look again.");
      if (!(await agreed({ ...question, content: [renewed, question.content] }))) throw stayOpen();
      [question, accepted] = [await review(), question];
    }
    return send({}, question?.consent);
  }

  function carryOver(mine, newest) {
    const [base, theirs] = [item, newest].map((each) => each && editable(each));
    const takeTheirs = () => (show(theirs), fill(news, notice("good", "The form shows their version.")));
    item = newest;
    show(theirs && base ? withEdit(theirs, base, mine) : mine);
    fill(news, conflictNotice(kind, { base, mine, theirs }, takeTheirs));
    news.focus(); // so that a held Enter does not save over their edit
  }

  async function submit() {
    const [name, mine] = [givenId ?? id.read(), await edited()];
    if (item && !changes(editable(item), mine).length) return toast("Nothing was changed");
    try {
      const { warnings = [] } = await put(`${kind.path}/${name}`, mine);
      toast(
        [`Saved the ${kind.noun} ${name}`, ...warnings.map(plain)].join(". "),
        warnings.length ? "warn" : "good",
      );
      done();
    } catch (problem) {
      if (!givenId || !REFUSALS.includes(problem.status)) throw problem;
      // Any refusal may come from editing an old version.
      const newest = await current(kind, name);
      if (newest?.etag === item?.etag) throw problem;
      carryOver(mine, newest);
      throw stayOpen();
    }
  }

  show(found && editable(found));
  const title = givenId ? `Edit the ${kind.noun} ${givenId}` : kind.add;
  dialog(
    { title, verb: kind.verb ?? "Save", submit, explain: explainer(kind) },
    news,
    !givenId && id,
    fields,
  );
}

async function askToRemove(kind, id, done) {
  const facts = h(".stack");
  let item;

  async function describe() {
    if (!(item = await current(kind, id))) return;
    fill(facts, table(kind.columns, [kind.row(item)]), h("p", await kind.removal(item)));
  }

  function finish(text) {
    toast(text);
    done();
  }

  async function submit() {
    try {
      await remove(`${kind.path}/${id}`, item);
    } catch (problem) {
      if (![GONE, CHANGED].includes(problem.status)) throw problem;
      await describe();
      if (!item) return finish(`The ${kind.noun} ${id} was gone already`);
      facts.focus(); // so that a held Enter does not remove their version
      throw stayOpen(
        notice("warn", "Somebody has just changed it, so it was not removed. Above is how it is now."),
      );
    }
    finish(`Removed the ${kind.noun} ${id}`);
  }

  await describe();
  if (!item) return finish(`The ${kind.noun} ${id} was gone already`);
  facts.tabIndex = -1;
  const title = `Remove the ${kind.noun} ${id}?`;
  dialog({ title, verb: "Remove", danger: true, submit, explain: explainer(kind) }, facts);
}
