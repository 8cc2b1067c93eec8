// Carrying an edit over to another version of an item.

const isMap = (value) => value?.constructor === Object;
const keyOf = (each) => String(each?.id ?? each);

/** The parts of a map by name, or of a list by id. What is absent has none. */
const partsOf = (value) =>
  new Map(Array.isArray(value) ? value.map((each) => [keyOf(each), each]) : Object.entries(value ?? {}));

const haveParts = (...values) =>
  [isMap, Array.isArray].some((is) => values.every((each) => each == null || is(each)));

/** Where two versions differ, as `{path, from, to}`. Absent and empty are the same. */
export function changes(from, to, path = []) {
  if (from === to) return [];
  if (!haveParts(from, to)) return [{ path, from, to }];
  const [had, has] = [from, to].map(partsOf);
  const names = new Set([...had.keys(), ...has.keys()]);
  return [...names].flatMap((name) =>
    Array.isArray(from ?? to) && had.has(name) !== has.has(name)
      ? [{ path: [...path, name], from: had.get(name), to: has.get(name) }]
      : changes(had.get(name), has.get(name), [...path, name]),
  );
}

/**
 * `target`, with the edit that leads from `from` to `to`. All else stays as it is, in its order.
 * From {a: 1, b: 1} to {a: 2, b: 1}, the target {a: 1, b: 5, c: 5} becomes {a: 2, b: 5, c: 5}.
 */
export function withEdit(target, from, to) {
  if (!changes(from, to).length) return target;
  if (target == null || to == null || !haveParts(target, from, to)) return to;
  const [parts, had, has] = [target, from, to].map(partsOf);
  for (const name of new Set([...had.keys(), ...has.keys()]))
    parts.set(name, withEdit(parts.get(name), had.get(name), has.get(name)));
  const kept = [...parts].filter(([, value]) => value != null);
  return Array.isArray(to) ? kept.map(([, value]) => value) : Object.fromEntries(kept);
}
