// The API view, made from the service's own OpenAPI document.

import { link, parameters, remember } from "../base/address.js";
import { get } from "../base/api.js";
import { copyable, heading, input } from "../base/controls.js";
import { fill, h, loading, state } from "../base/dom.js";
import { icon } from "../base/icons.js";
import { untilLoaded } from "../base/poll.js";
import { fieldRow, fields, follow, prose } from "./schema.js";

const STREAMS = ["/v1/check/stream", "/v1/workflows/{id}/check/stream"];

const titled = (tag) => tag[0].toUpperCase() + tag.slice(1);

export function referenceView({ signal }) {
  const content = h("div", loading("the API’s description"));
  const onProblem = (problem) =>
    fill(content, state("The description cannot be loaded", `${problem.message}. This page keeps trying.`));
  untilLoaded({ signal, onProblem }, async () => {
    fill(content, reference(await get("openapi.json")));
    content.querySelector("details[open]")?.scrollIntoView({ block: "start" });
  });
  const raw = h("a.button", { href: "openapi.json" }, icon("download"), "openapi.json");
  return [
    heading("API", "Every route of this peer. Send a token as a bearer in the Authorization header.", raw),
    content,
  ];
}

/** OpenAPI cannot describe WebSockets, so each stream is described by its check route. */
function streams(spec) {
  const { requestBody, responses } = spec.paths["/v1/check"].post;
  return STREAMS.map((path, index) => ({
    method: "ws",
    path,
    operationId: `stream_${index ? "stored" : "check"}`,
    tags: ["workflows"],
    summary: "Send a check request, and get a result now and whenever it changes.",
    description:
      "Here `hold` is false unless given. A message may also have a `request_id`, which replies echo, and the first a `token` and a `project`. Closing the socket drops its hold.",
    requestBody,
    responses: { Each: { ...responses[200], description: "A result, or a problem." } },
  }));
}

function reference(spec) {
  const routes = Object.entries(spec.paths).flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, each]) => ({ ...each, method, path })),
  );
  const [sections, contents] = [h(".stack"), h("nav", { "aria-label": "Groups of routes" })];

  function show(text) {
    const words = text.toLowerCase().split(/\s+/);
    const matches = ({ method, path, summary }) =>
      words.every((word) => `${method} ${path} ${summary}`.toLowerCase().includes(word));
    const groups = [...Map.groupBy([...routes, ...streams(spec)].filter(matches), (each) => each.tags[0])];
    const cards = groups.map(([tag, each]) =>
      h(
        "section.card.panel",
        { tabindex: -1 },
        h("header", h("h2", titled(tag))),
        each.map((one) => operation(spec, one)),
      ),
    );
    const jump = (card) => () => (card.scrollIntoView(), card.focus({ preventScroll: true }));
    fill(
      sections,
      cards.length ? cards : h(".card", state("No route matches", "Try other words, or clear the filter.")),
    );
    fill(
      contents,
      groups.map(([tag, each], index) =>
        h("button", { onclick: jump(cards[index]) }, titled(tag), h("small", each.length)),
      ),
    );
  }

  const oninput = ({ target }) => (remember({ q: target.value }), show(target.value));
  const filter = input({
    type: "search",
    placeholder: "Filter routes",
    "aria-label": "Filter routes",
    value: parameters().q,
    oninput,
  });
  show(filter.value);
  return h(".reference", h("aside.stack", filter, contents), sections);
}

function operation(spec, route) {
  const { method, path, summary, operationId } = route;
  function ontoggle({ target }) {
    if (target.children.length === 1) target.append(explanation(spec, route));
    if (target.open) remember({ route: operationId });
  }
  return h(
    "details.operation",
    { ontoggle, open: parameters().route === operationId },
    h(
      "summary",
      h(`span.method.${method}`, method.toUpperCase()),
      h("code", path),
      h("span.muted", prose(summary)),
    ),
  );
}

function explanation(
  spec,
  { method, path, description, parameters: given = [], requestBody, responses, security },
) {
  const body = requestBody?.content["application/json"].schema;
  const parameter = (each) => fieldRow(spec, each.name, each.schema, { ...each, place: each.in });
  const replies = Object.entries(responses).map(([status, reply]) => ({ status, ...follow(spec, reply) }));
  const refusals = replies.filter(({ status }) => status >= 400);
  const reply = ({ status, description, content = {} }) => [
    h(
      "h3",
      `${status} `,
      h(
        "span.muted",
        description.replace(/\.$/, ""),
        Object.keys(content).map((type) => ` · ${type}`),
      ),
    ),
    content["application/json"]?.schema && fields(spec, content["application/json"].schema),
  ];
  const command = [
    `curl${method === "get" ? "" : ` -X ${method.toUpperCase()}`} '${new URL(link(""), location.href)}${path.slice(1)}'`,
    !security && '-H "Authorization: Bearer $SCHEDULER_TOKEN"',
    body && "--json @body.json",
  ];
  return h(
    ".stack.explanation",
    description && h("p", prose(description)),
    method !== "ws" && copyable(command.filter(Boolean).join(" "), "the command"),
    given.length > 0 && [h("h3", "Parameters"), h(".members", given.map(parameter))],
    body && [h("h3", method === "ws" ? "Message" : "Body"), fields(spec, body)],
    replies.filter((each) => !refusals.includes(each)).map(reply),
    refusals.length > 0 && [
      h("h3", "Errors"),
      h(
        ".members",
        refusals.map((each) => fieldRow(spec, each.status, Object.values(each.content)[0].schema, each)),
      ),
    ],
  );
}
