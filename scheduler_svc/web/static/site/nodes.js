// A resource's instances as a few rows, each a range such as g[01-64].

import { amounts, count } from "../base/amounts.js";
import { h } from "../base/dom.js";
import { labelsOf, spellIds } from "../base/ranges.js";
import {
  amountsField,
  expand,
  pairsField,
  readAll,
  readPairs,
  rowsField,
  textField,
  writePairs,
} from "./fields.js";

const ID = "${id}";
const LISTED = 6;
const MOST_ROWS = 12; // beyond these, names and access no longer split a row
const VARIES = "Differs. Empty keeps each one's";

const idsOf = (instances, most) =>
  spellIds(
    instances.map((each) => each.id),
    most,
  );
const mapValues = (map = {}, convert) =>
  Object.fromEntries(Object.entries(map).map(([name, value]) => [name, convert(value)]));
const likeness = (map = {}) => JSON.stringify(Object.entries(map).sort());
const groups = (items, key) => [...Map.groupBy(items, key).values()];

/** Where there are too many for a line each, those of one size share a line. */
export function nodeList(instances) {
  const sizes = groups(instances, (each) => (instances.length > LISTED ? amounts(each.capacity) : each.id));
  const line = (alike) =>
    h(
      "p.instance",
      h("b", idsOf(alike)),
      h("span.muted", alike.length > 1 && `${count(alike.length, "node")} of `, amounts(alike[0].capacity)),
      labelsOf(alike).map(([name, values]) =>
        h("small", `${name}=${values.length > 3 ? spellIds(values) : values}`),
      ),
    );
  const rest = sizes.slice(LISTED).flat().length;
  return [sizes.slice(0, LISTED).map(line), rest > 0 && h("p.muted", `and ${rest} more`)];
}

/** Its `node` and `access`, with `${id}` where its id stands as a word. */
function templates({ id, node, access }) {
  const general = (text) => text.replace(new RegExp(`(?<![A-Za-z0-9])${id}(?![A-Za-z0-9])`, "g"), () => ID);
  return { node: node && general(node), access: mapValues(access, general) };
}

/** Rows of instances that are alike, each with the labels that all of them have. */
function fold(instances) {
  const general = instances.map((each) => ({ ...each, ...templates(each), own: each }));
  const exact = groups(general, (each) =>
    [likeness(each.capacity), each.node, likeness(each.access)].join("\n"),
  );
  return (exact.length > MOST_ROWS ? groups(general, (each) => likeness(each.capacity)) : exact).map(
    (members) => {
      const { capacity, labels = {}, node, access } = members.length > 1 ? members[0] : members[0].own;
      const varies = (key) => new Set(members.map(key)).size > 1;
      const shared = Object.entries(labels).filter(([name]) => !varies((each) => each.labels?.[name]));
      return {
        members,
        capacity,
        labels: Object.fromEntries(shared),
        node,
        access,
        nodeVaries: varies((each) => each.node),
        accessVaries: varies((each) => likeness(each.access)),
      };
    },
  );
}

/** The labels that only some of a row have, in lines such as "g[01-08] rack=r1". */
function labelLines(rows) {
  const given = rows.flatMap(({ members = [], labels: shared }) =>
    members.flatMap(({ id, labels = {} }) =>
      Object.entries(labels)
        .filter(([name]) => !Object.hasOwn(shared, name))
        .map(([name, value]) => ({ id, name, pair: writePairs({ [name]: value }) })),
    ),
  );
  const labelled = groups(given, (each) => each.pair).map((alike) => ({
    ...alike[0],
    ids: idsOf(alike, Infinity),
  }));
  return groups(
    labelled.sort((a, b) => a.name.localeCompare(b.name)),
    (each) => each.ids,
  )
    .map((alike) => `${alike[0].ids} ${alike.map((each) => each.pair).join(", ")}`)
    .join("\n");
}

function readLabelLine(line) {
  const [, ids, pairs] = line.match(/^\s*([^=]+?)\s+([^\s,=]+\s*=.*)$/) ?? [];
  if (!ids) throw new Error(`Labels of some instances: write “${line.trim()}” as in g[01-08] rack=r1`);
  return { ids, labels: readPairs(pairs, `Labels of ${ids}`) };
}

function rowFields(row) {
  const fields = {
    ids: textField("Ids", idsOf(row.members ?? [], Infinity), { required: true, placeholder: "g[01-64]" }),
    capacity: amountsField("Capacity of each", row.capacity, {
      required: true,
      placeholder: "cpu=64, memory=256Gi, gpu=8",
    }),
    labels: pairsField("Labels", row.labels, { placeholder: "gpu_model=h100" }),
    node: textField("Name in the back end", row.nodeVaries ? "" : row.node, {
      placeholder: row.nodeVaries ? VARIES : "Its id",
    }),
    access: pairsField("Access, a line each", row.accessVaries ? {} : row.access, {
      lines: 1,
      placeholder: row.accessVaries ? VARIES : `ssh=${ID}.example.org`,
    }),
  };
  const { ids, capacity, labels, node, access } = fields;
  return {
    content: [h(".pair.wide", ids, capacity), h(".pair.wide", labels, node), access],
    read: async () => ({ ...row, ...(await readAll(fields)) }),
  };
}

function instanceOf(row, id, former) {
  const own = (text) => text.replaceAll(ID, id);
  const keepsAccess = row.accessVaries && !Object.keys(row.access).length;
  return {
    id,
    capacity: row.capacity,
    labels: { ...row.labels },
    node: row.node ? own(row.node) : row.nodeVaries ? former?.node : null,
    access: keepsAccess ? former?.access : mapValues(row.access, own),
  };
}

export function nodesField(instances) {
  const folded = instances ? fold(instances) : [{}];
  const former = new Map(instances?.map((each) => [each.id, each]));
  const rowList = rowsField("row of instances", folded, rowFields);
  const labelList = textField(
    "Labels of some instances",
    labelLines(folded),
    {
      lines: 2,
      placeholder: "g[01-08] rack=r1",
      hint: "On each line a range and its labels. They outrank a row's.",
    },
    (text) =>
      text
        .split("\n")
        .filter((line) => line.trim())
        .map(readLabelLine),
  );

  async function read() {
    const [rows, lines] = [await rowList.read(), labelList.read()];
    const ids = await expand([...rows, ...lines].map((each) => each.ids));
    const found = new Map();
    for (const [at, row] of rows.entries())
      for (const id of ids[at]) {
        if (found.has(id)) throw new Error(`Ids: ${id} is given twice`);
        found.set(id, instanceOf(row, id, former.get(id)));
      }
    for (const [at, { labels }] of lines.entries()) {
      const named = ids[rows.length + at];
      // A line may still name instances that this edit removes.
      const unknown = named.filter((id) => !found.has(id) && !former.has(id));
      if (unknown.length) throw new Error(`Labels of some instances: no row has ${spellIds(unknown)}`);
      for (const id of named) Object.assign(found.get(id)?.labels ?? {}, labels);
    }
    return [...found.values()];
  }

  const about = h(
    "p.muted",
    `A row is one instance or a range of them. In its name and access, ${ID} stands for each id.`,
  );
  return Object.assign(h(".stack", h("div", h("h3", "Instances"), about), rowList, labelList), { read });
}
