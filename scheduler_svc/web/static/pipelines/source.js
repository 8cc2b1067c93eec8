// Where a pipeline comes from: a file, which is kept for the tab, or a stored workflow. The service reads both.

import { Problem, call, get } from "../base/api.js";

const KEY = "scheduler-upload";
const MOST_BYTES = 6_000_000; // in base64, this just fits in a request

const ownerOf = (me) => me.user ?? me.project;

const inBase64 = (blob) =>
  new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result.split("base64,")[1] ?? "");
    reader.onerror = () => reject(new Problem({ status: 400, detail: "The browser cannot read it" }));
    reader.readAsDataURL(blob);
  });

/** The file's bytes go as they are, so that the service alone decides how they are encoded. */
export async function contentOf(file) {
  if (file.size > MOST_BYTES) {
    const advice = "Convert it with `scheduler-svc import`, and choose the result";
    throw new Problem({ status: 413, detail: `It is larger than the 6 MB that can be uploaded. ${advice}` });
  }
  return inBase64(file);
}

/** An upload is `{filename, content, questions}`, and each question has the user's `answer` as it was typed. */
export function keep(upload, me) {
  sessionStorage.removeItem(KEY);
  try {
    if (upload?.content != null)
      sessionStorage.setItem(KEY, JSON.stringify({ ...upload, owner: ownerOf(me) }));
  } catch {
    // It is too large for the tab's storage, so after a reload the page asks for it again.
  }
}

export function kept(filename, me) {
  const upload = JSON.parse(sessionStorage.getItem(KEY));
  return upload?.filename === filename && upload.owner === ownerOf(me) ? upload : null;
}

/** `{format, workflow, warnings}`. `terms` are further fields of the request. */
export const readUpload = ({ filename, content }, terms) =>
  call("POST", "v1/import", { filename, content, ...terms });

/** The same for a stored workflow. Where the terms leave it as it is, it also has its `workflowId`. */
export async function readStored(workflowId, terms) {
  const workflow = await get(`v1/workflows/${encodeURIComponent(workflowId)}`);
  if (!Object.values(terms).some(Boolean)) return { format: "native", workflow, workflowId };
  const content = await inBase64(new Blob([JSON.stringify(workflow)]));
  return readUpload({ filename: `${workflowId}.json`, content }, terms);
}
