// The life of a request: its live answer, and then the scheduling that holds or books it.
//
// The page keeps only the scheduling's id, in the address as `held`. Its state is always read from the service.
// Holds are made over HTTP, as one made on the stream would end with the page.

import { parameters, remember } from "../base/address.js";
import { call, get } from "../base/api.js";
import { poll } from "../base/poll.js";
import { CheckStream } from "./stream.js";
import { fingerprintOf, twinsOf } from "./twins.js";

const EVERY_MS = 2000;
const UNANSWERED = {
  hold: "No answer came. If it was held, that shows here once the service is back.",
  confirm: "No answer came, so it may or may not be booked. Confirming again is safe.",
  release: "No answer came, so it may still be held.",
};

/** `verb` is "check" or "slots". */
export const pathOf = ({ workflowId }, verb = "check") =>
  workflowId ? `v1/workflows/${encodeURIComponent(workflowId)}/${verb}` : `v1/${verb}`;

/** A check that holds nothing. */
export const look = (question, more) =>
  call("POST", pathOf(question), { ...question.request, ...more, hold: false });

const schedulingPath = (id) => `v1/schedulings/${encodeURIComponent(id)}`;

const read = (id) =>
  get(schedulingPath(id)).catch((problem) =>
    [400, 404].includes(problem.status) ? { scheduling_id: id, state: "missing" } : Promise.reject(problem),
  );

export class Hold {
  question = {};
  /** The live answer, or the reply that made the hold. `current` says whether it is for the latest question. */
  result = null;
  current = false;
  problem = null;
  connected = true;
  id = parameters().held || null;
  scheduling = null;
  /** Why the last action failed. */
  remark = null;
  /** Whether the caller has booked this request, and has chosen to book another. */
  repeated = false;
  /** The action that is under way: "hold", "confirm" or "release". */
  doing = null;
  #fingerprint;
  #seen = new Set(); // the ids of bookings that the caller has been shown, and has moved on from
  #version = 0; // a reading that began before an action or another question is out of date
  #stream;

  constructor({ me, signal, onChange }) {
    Object.assign(this, { me, signal, onChange });
    const onProblem = (problem) => this.id && problem.status && this.#set({ remark: problem.message });
    this.refresh = poll({ signal, everyMs: EVERY_MS, onProblem }, () => this.#read());
    signal.addEventListener("abort", () => this.#closeStream());
  }

  get held() {
    return ["held", "confirming"].includes(this.scheduling?.state);
  }

  /** Whether the scheduling was made from the present question. */
  get matches() {
    return Boolean(this.#fingerprint) && this.scheduling?.metadata?.fingerprint === this.#fingerprint;
  }

  ask(question) {
    const former = this.#fingerprint;
    this.question = question;
    this.#fingerprint = question.request ? fingerprintOf(question) : null;
    if (this.#fingerprint !== former || question.refused) {
      this.#version++;
      if (this.scheduling && !this.held && !this.matches) this.#show(null);
      Object.assign(this, { remark: null, repeated: false });
      this.#watch();
      this.refresh();
    }
    this.#set();
  }

  /** Hold what is asked. A hold that stands is replaced, or stays as it is if this one is refused. */
  take() {
    return this.#act("hold", async () => {
      const [question, fingerprint] = [this.question, this.#fingerprint];
      const twin = await this.#twin();
      if (twin && !this.held) return this.#show(await read(twin.scheduling_id));
      if (twin && twin.scheduling_id !== this.id)
        return this.#set({ remark: "You already have that other time, so this hold stays as it is." });
      const reply = await this.#hold(question, fingerprint);
      if (reply.scheduling_id) return;
      if (this.held) return this.#set({ remark: "That other time does not fit, so this hold stays." });
      this.#show(null);
      this.#set({ result: reply, problem: null, current: true, remark: "Nothing was held." });
    });
  }

  /** Only that `revision` is confirmed, in case another tab has changed the hold. */
  confirm(revision) {
    return this.#act("confirm", async () =>
      this.#show(await call("POST", `${schedulingPath(this.id)}/confirm`, { revision })),
    );
  }

  /** With `held`, the service does not cancel what another tab has just confirmed. */
  release() {
    return this.#act("release", async () => {
      await call("DELETE", `${schedulingPath(this.id)}?held=true`);
      this.#show(null);
    });
  }

  /** Leave the scheduling as it is, and go back to the live answer. */
  lookAgain() {
    this.#seen.add(this.id);
    this.#closeStream();
    this.#show(null);
    this.#watch();
    this.#set({ remark: null });
    this.refresh();
  }

  async #hold(question, fingerprint) {
    const reply = await call("POST", pathOf(question), {
      ...question.request,
      hold: true,
      metadata: { ...question.request.metadata, fingerprint },
      scheduling_id: this.held ? this.id : undefined,
    });
    if (reply.scheduling_id) {
      this.#show(await read(reply.scheduling_id));
      this.#set({ result: reply, current: true });
    }
    return reply;
  }

  async #act(doing, action) {
    if (this.doing) return;
    this.#version++;
    this.#set({ doing, remark: null });
    try {
      await action();
    } catch (problem) {
      if (problem.status === undefined) reportError(problem);
      if (problem.status && this.id) await read(this.id).then(this.#show, () => {});
      if (!this.id || this.held) this.remark = problem.status ? problem.message : UNANSWERED[doing];
    }
    this.#set({ doing: null });
  }

  async #read() {
    if (this.doing || this.scheduling?.state === "missing") return;
    const version = this.#version;
    const id = this.id ?? (await this.#twin())?.scheduling_id;
    const scheduling = id && (await read(id));
    if (version !== this.#version) return;
    if (scheduling) this.#show(scheduling);
    else this.#set();
  }

  async #twin() {
    const fingerprint = this.#fingerprint;
    const twins = fingerprint ? await twinsOf(fingerprint, this.question.request, this.me) : [];
    if (fingerprint === this.#fingerprint) this.repeated = twins.length > 0;
    return twins.find((each) => !this.#seen.has(each.scheduling_id));
  }

  #show = (scheduling) => {
    const id = scheduling?.scheduling_id ?? null;
    if (scheduling?.state !== this.scheduling?.state) this.remark = null;
    this.scheduling = scheduling;
    if (id !== this.id) {
      this.#version++;
      Object.assign(this, { id, result: null, problem: null });
      if (!this.signal.aborted) remember({ held: id });
      this.#watch();
    }
    if (id && this.result?.revision !== scheduling.revision) this.result = null;
    this.#set();
  };

  /** The stream is open while there is a request, and no scheduling. */
  #watch() {
    const { request } = this.question;
    const path = `${pathOf(this.question)}/stream`;
    if (this.id || !request || this.#stream?.path !== path) this.#closeStream();
    if (this.id || this.signal.aborted) return;
    this.current = false;
    if (!request) return Object.assign(this, { result: null, problem: null });
    this.#stream ??= new CheckStream(path, {
      onReply: (reply, current) =>
        this.#set(reply.code ? { result: null, problem: reply } : { result: reply, problem: null, current }),
      onConnection: (connected) => this.#set({ connected }),
    });
    this.#stream.ask({ ...request, hold: false });
  }

  #closeStream() {
    this.#stream?.close();
    this.#stream = null;
    this.connected = true;
  }

  #set(changes) {
    Object.assign(this, changes);
    this.onChange();
  }
}
