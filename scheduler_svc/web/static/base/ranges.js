// Many instances in few words, as in g[001-064].

const MOST_RUNS = 6;

const natural = new Intl.Collator("en", { numeric: true }).compare;

export const distinct = (texts) => [...new Set(texts)].sort(natural);

/** Folds the last number of each id. After `most` runs of numbers, the rest is left out. */
export function spellIds(ids, most = MOST_RUNS) {
  const runs = [];
  for (const id of distinct(ids)) {
    const [, head = id, digits = "", tail = ""] = id.match(/^(.*?)(\d{1,15})(\D*)$/) ?? [];
    const run = runs.at(-1);
    const next = run?.last && run.head + String(+run.last + 1).padStart(run.first.length, "0") + run.tail;
    if (id === next) run.last = digits;
    else runs.push({ head, tail, first: digits, last: digits });
  }
  const span = ({ first, last }) => (first === last ? first : `${first}-${last}`);
  const families = Map.groupBy(runs.slice(0, most), ({ head, tail, first }) => [head, tail, !first].join());
  const names = [...families.values()].map((each) => {
    const numbers = each.map(span).join();
    return each[0].head + (/\D/.test(numbers) ? `[${numbers}]` : numbers) + each[0].tail;
  });
  return names.join() + (runs.length > most ? ",…" : "");
}

/** Bookings that are equal in `likeness` become one, with their number as `nodes` and their ids as `instance`. */
export function folded(bookings, likeness) {
  const seen = new Map();
  const groups = Map.groupBy(bookings, (each) => {
    const key = JSON.stringify([each.resource, likeness(each)]);
    const place = key + each.instance; // a second one on the same instance starts another group
    return key + seen.set(place, (seen.get(place) ?? 0) + 1).get(place);
  });
  return [...groups.values()].map((alike) => ({
    ...alike[0],
    nodes: alike.length,
    instance: spellIds(alike.map((each) => each.instance).filter(Boolean)),
  }));
}

/** The values of each label among these instances. */
export function labelsOf(instances) {
  const pairs = instances.flatMap(({ labels = {} }) => Object.entries(labels));
  const byName = Map.groupBy(pairs, ([name]) => name);
  return [...byName].map(([name, each]) => [name, distinct(each.map(([, value]) => value))]);
}
