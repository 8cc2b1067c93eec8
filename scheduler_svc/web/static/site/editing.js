// What the forms for resources, maintenance and quotas have in common.

import { call } from "../base/api.js";
import { button, input, notice, toast } from "../base/controls.js";
import { dialog } from "../base/dialog.js";
import { h } from "../base/dom.js";
import { victimTable } from "../base/tables.js";
import { readLength } from "../base/time.js";

export const idInput = (value) =>
  input({
    value,
    readonly: Boolean(value),
    required: true,
    pattern: "[A-Za-z0-9_\\-]{1,128}",
    title: "Letters, digits, - and _",
  });

/** Refuse an id that is taken, since a PUT would silently replace its item. */
export function requireNew(id, existing) {
  if (existing.some((each) => each.id === id))
    throw new Error(`The id ${id} is taken. Choose another, or edit that one`);
}

export function optionalLength(text, what) {
  if (text.trim() && !readLength(text)) throw new Error(`${what}: give a length such as 15min, 2h or 7d`);
  return readLength(text);
}

export const inTheWay = ({ bookings, message }) =>
  bookings && h(".stack", notice("bad", message), victimTable(bookings));

export function rowActions(name, path, consequence, edit, done) {
  async function submit() {
    await call("DELETE", path);
    toast(`Removed ${name}`);
    done();
  }
  const remove = () =>
    dialog(
      { title: `Remove ${name}?`, verb: "Remove", danger: true, submit, explain: inTheWay },
      h("p", consequence),
    );
  return h(
    ".actions",
    button("Edit", edit, { kind: "small", "aria-label": `Edit ${name}` }),
    button("Remove", remove, { kind: "small.risky", "aria-label": `Remove ${name}` }),
  );
}
