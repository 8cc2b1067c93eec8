// JSON Schemas, as lists of fields that unfold.

import { h } from "../base/dom.js";

const BOUNDS = {
  minimum: "at least",
  maximum: "at most",
  maxLength: "longest",
  maxItems: "most items",
  default: "default",
  "x-default": "default",
};

/** Text with `code` in backticks. */
export const prose = (text = "") =>
  text.split("`").map((part, index) => (index % 2 ? h("code", part) : part));

export const follow = (spec, node) =>
  node.$ref
    ? node.$ref
        .split("/")
        .slice(1)
        .reduce((at, key) => at[key], spec)
    : node;

const variants = (schema) =>
  (schema.anyOf ?? schema.oneOf ?? [schema]).filter((each) => each.type !== "null");

function typeName(schema) {
  if (schema.$ref) return schema.$ref.split("/").pop();
  if (schema.anyOf ?? schema.oneOf) return [...new Set(variants(schema).map(typeName))].join(" or ");
  if (schema.items) return `list of ${typeName(schema.items)}`;
  if (schema.prefixItems) return `[${schema.prefixItems.map(typeName).join(", ")}]`;
  if (schema.additionalProperties) return `map of ${typeName(schema.additionalProperties)}`;
  return (
    schema.format ??
    [schema.type ?? "any"]
      .flat()
      .filter((type) => type !== "null")
      .join(" or ")
  );
}

/** The object or enumeration inside any lists, maps and references. */
function core(spec, schema) {
  const [first] = variants(follow(spec, schema));
  const found = follow(spec, first ?? {});
  const inner = !found.properties && (found.items || found.additionalProperties);
  return inner ? core(spec, inner) : found;
}

export function fieldRow(spec, name, schema, { required, place, description } = {}) {
  const inner = core(spec, schema);
  const stated = { ...variants(schema)[0], ...schema };
  const bounds = Object.entries(BOUNDS).filter(
    ([key]) => stated[key] != null && typeof stated[key] !== "object" && stated[key] !== "",
  );
  const notes = [
    description ?? stated.description,
    inner.enum && `One of ${inner.enum.map((value) => `\`${value}\``).join(", ")}`,
    ...bounds.map(([key, word]) => `${word} ${stated[key]}`),
  ];
  const head = [
    h("code.name", name),
    h("span.type", typeName(schema), place && ` in the ${place}`),
    required && h("span.required", "required"),
    h(
      "span.muted",
      prose(
        notes
          .filter(Boolean)
          .map((note) => note.replace(/\.$/, ""))
          .join(" · "),
      ),
    ),
  ];
  if (!inner.properties) return h(".member", head);
  // Filled when opened, since a schema may contain itself.
  const ontoggle = ({ target }) => target.children.length === 1 && target.append(fields(spec, inner));
  return h("details", { ontoggle }, h("summary.member", head));
}

export function fields(spec, schema) {
  const found = follow(spec, schema);
  if (!found.properties) return h(".members", h(".member", h("span.type", typeName(schema))));
  const row = ([name, each]) => fieldRow(spec, name, each, { required: found.required?.includes(name) });
  return h(
    ".members",
    found.description && h("p.member.muted", h("span", prose(found.description))),
    Object.entries(found.properties).map(row),
  );
}
