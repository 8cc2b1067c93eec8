// A workflow from a file: ours, or a recorded run in WfFormat.

import { count } from "../base/amounts.js";
import { call } from "../base/api.js";
import { field, input, notice, select } from "../base/controls.js";
import { fill, h } from "../base/dom.js";

const ENCODINGS = { "255,254": "utf-16le", "254,255": "utf-16be" };

async function readDocument(file) {
  const bytes = new Uint8Array(await file.arrayBuffer());
  const text = new TextDecoder(ENCODINGS[bytes.slice(0, 2)] ?? "utf-8").decode(bytes);
  if (/\.(ya?ml|toml)$/i.test(file.name) && !text.trimStart().startsWith("{"))
    throw new Error("This page reads JSON. Book YAML and TOML files with `scheduler-svc book FILE`");
  let content;
  try {
    content = JSON.parse(text);
  } catch (error) {
    throw new Error(`It is not valid JSON: ${error.message}`);
  }
  if (content?.constructor !== Object) throw new Error("It must be a map of keys to values");
  return content;
}

/** `onWorkflow` gets the file's workflow, or null while there is none. */
export function uploadFields(resources, onWorkflow) {
  const named = (kind) =>
    resources.filter((each) => each.kind === kind).map(({ resource }) => [resource, resource]);
  const file = input({ type: "file", accept: ".json,application/json", onchange: read });
  const compute = select(named("compute"), { onchange: read });
  const storage = select([["", "Book no storage"], ...named("storage")], { onchange: read });
  const places = h(
    ".stack",
    { hidden: true },
    field("Run its tasks on", compute),
    field("Keep its files on", storage),
  );
  const outcome = h("div", { role: "status" });
  let readings = 0;

  async function convert(chosen) {
    const { id, ...content } = await readDocument(chosen); // a stored workflow comes with its id
    places.hidden = !("schemaVersion" in content || content.workflow?.specification);
    if (places.hidden) return content;
    return call("POST", "v1/import/wfformat", {
      run: content,
      compute: compute.value,
      storage: storage.value || null,
    });
  }

  async function read() {
    const [chosen, reading] = [file.files[0], ++readings];
    places.hidden ||= !chosen;
    const workflow = chosen && (await convert(chosen).catch((problem) => problem));
    if (reading !== readings) return;
    const failed = workflow instanceof Error;
    if (failed) fill(outcome, notice("bad", `${chosen.name}: ${workflow.message}`));
    else
      fill(
        outcome,
        workflow &&
          notice("good", `${workflow.name || chosen.name}: ${count(workflow.steps?.length ?? 0, "step")}`),
      );
    onWorkflow(failed ? null : workflow);
  }

  return [field("Workflow file", file, "JSON: one of our workflows, or WfFormat 1.2 to 1.5."), places, outcome];
}
