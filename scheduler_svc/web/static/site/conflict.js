// Telling an admin what another one changed while the form was open.

import { quantity } from "../base/amounts.js";
import { button, notice, table } from "../base/controls.js";
import { h } from "../base/dom.js";
import { spellIds } from "../base/ranges.js";
import { length } from "../base/time.js";
import { plain } from "../base/wording.js";
import { changes } from "./merge.js";

const MOST_ROWS = 12;

function spell(path, value) {
  const name = path.at(-1);
  if (value == null) return "removed";
  if (value === name || value.id === name) return "added";
  if (typeof value === "boolean") return value ? "on" : "off";
  if (typeof value === "number") return name.endsWith("_s") ? length(value, 4) : quantity(name, value);
  return plain(String(value));
}

/** A change to many entries of one list, such as a label on 2,000 nodes, is one row. */
function rows(names, theirs, mine) {
  const typed = new Map(mine.map(({ path, to }) => [path.join("\n"), spell(path, to)]));
  const touched = new Set(mine.flatMap(({ path }) => path.map((_, end) => path.slice(0, end).join("\n"))));
  const cells = theirs.map(({ path, to }) => {
    const overruled = path.map((_, end) => typed.get(path.slice(0, end + 1).join("\n"))).find(Boolean);
    const yours = overruled ?? (touched.has(path.join("\n")) ? "changed" : "");
    return { path, theirs: spell(path, to), yours: yours === spell(path, to) ? "" : yours };
  });
  const alike = Map.groupBy(cells, ({ path, theirs, yours }) =>
    [path.toSpliced(1, 1), theirs, yours].join("\n"),
  );
  return [...alike.values()]
    .sort((a, b) => Boolean(b[0].yours) - Boolean(a[0].yours))
    .map((group) => {
      const [{ path, theirs, yours }] = group;
      const entries = group.length > 1 ? spellIds(group.map((each) => each.path[1])) : path[1];
      return [[names[path[0]], entries, ...path.slice(2)].filter(Boolean).join(", "), theirs, yours];
    });
}

/** `base` is the version that both began with. */
export function conflictNotice({ noun, names }, { base, mine, theirs }, takeTheirs) {
  if (!theirs)
    return notice(
      "warn",
      `Somebody has removed this ${noun}, so nothing was saved. Save to create it again, or go back.`,
    );
  const settable = (version) => changes(base, version).filter(({ path }) => Object.hasOwn(names, path[0]));
  const changed = rows(names, settable(theirs), settable(mine));
  const clashes = changed.some(([, , yours]) => yours);
  const columns = ["Field", "They set", ...(clashes ? ["Yours would replace it"] : [])];
  return h(
    ".stack",
    notice(
      "warn",
      h("p", h("b", `Somebody else has changed this ${noun}, so nothing was saved.`)),
      h("p", "The form now has their changes and yours. Look it over, and save again."),
      !changed.length && h("p", "What they changed is not shown here."),
    ),
    changed.length > 0 &&
      table(
        columns,
        changed.slice(0, MOST_ROWS).map((row) => row.slice(0, columns.length)),
      ),
    changed.length > MOST_ROWS && h("p.muted", `and ${changed.length - MOST_ROWS} more changes`),
    h(".actions", button("Drop my changes", takeTheirs)),
  );
}
