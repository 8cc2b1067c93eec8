// The life of a hold: check, hold, and then confirm or release.

import { call, get } from "../base/api.js";
import { now, seconds } from "../base/time.js";
import { CheckStream } from "./stream.js";

const LAPSED = "The hold has ended, and the capacity is free for others. Hold it again if you still want it.";
const TAKEN = "It could not be held, as the answer has just changed.";

const pathOf = ({ workflowId }) =>
  workflowId ? `v1/workflows/${encodeURIComponent(workflowId)}/check` : "v1/check";

export class Hold {
  /** "looking", "holding", "held", "confirming" or "confirmed". */
  phase = "looking";
  connected = true;
  /** The latest steps, with times counted from the start. A busy result has none of its own. */
  layout = null;
  #stream;
  #shape;

  constructor(onChange) {
    this.onChange = onChange;
  }

  /** `question` is `{workflowId, request}`, or `{mistake}` while the form is incomplete. */
  ask(question) {
    const { start, ...timeless } = question.request ?? {};
    const shape = JSON.stringify([question.workflowId, timeless]);
    if (shape !== this.#shape) Object.assign(this, { layout: null, layoutAsked: false });
    this.#shape = shape;
    this.#set({ question, remark: null, current: false });
    if (question.mistake) {
      this.close();
      return this.#set({ result: null, problem: null });
    }
    if (this.#stream?.path !== `${pathOf(question)}/stream`) this.#open();
    this.#stream.ask(question.request);
  }

  take() {
    this.#set({ phase: "holding", remark: null });
    this.#stream.ask({ ...this.question.request, hold: true });
  }

  async confirm() {
    const { scheduling_id: id, revision } = this.result;
    this.#set({ phase: "confirming", remark: null });
    try {
      this.#finish(await call("POST", `v1/schedulings/${id}/confirm`, { revision }));
    } catch (problem) {
      if (problem.status === 409) return this.release(problem.message);
      const unknown = "No answer came, so it may or may not be booked. Confirming again is safe.";
      this.#set({ phase: "held", remark: problem.status ? problem.message : unknown });
    }
  }

  /** Delete the hold explicitly: closing the stream does not drop one made before the service restarted. */
  async release(remark = null) {
    const scheduling = await this.#scheduling();
    if (scheduling.state === "confirmed") return this.#finish(scheduling);
    if (scheduling.state === "held") await call("DELETE", `v1/schedulings/${scheduling.scheduling_id}`);
    this.restart(remark);
  }

  restart(remark = null) {
    this.close();
    this.phase = "looking";
    this.ask(this.question);
    this.#set({ remark });
  }

  close() {
    this.#stream?.close();
    this.#stream = null;
  }

  /** Call when the view closes, so that late answers cannot open a new stream. */
  end() {
    this.close();
    this.ask = () => {};
  }

  #open() {
    this.close();
    this.connected = true;
    this.#stream = new CheckStream(`${pathOf(this.question)}/stream`, {
      onReply: (reply, latest) => this.#hear(reply, latest),
      onLost: () => this.#set({ connected: false, phase: this.phase === "holding" ? "looking" : this.phase }),
      onBack: () => {
        const scheduling_id = this.phase === "looking" ? undefined : this.result.scheduling_id;
        this.#stream.ask({ ...this.question.request, scheduling_id });
        this.#set({ connected: true });
      },
    });
  }

  #hear(reply, latest) {
    if (this.phase === "held" && !reply.held) this.#verify();
    if (this.phase !== "looking" && !(this.phase === "holding" && latest)) return;
    if (reply.code) return this.#set({ phase: "looking", result: null, problem: reply });
    if (reply.bookings && latest) this.layout = layoutOf(reply);
    else if (reply.status === "busy" && latest && !this.layout) this.#learnLayout();
    if (this.phase === "holding" && !reply.scheduling_id) this.remark = TAKEN;
    this.#set({
      phase: reply.scheduling_id ? "held" : "looking",
      result: reply,
      problem: null,
      current: latest,
    });
    if (reply.scheduling_id) this.#awaitLapse(reply);
  }

  /** Check for expiry on a timer, since the stream cannot report it once the start has passed. */
  #awaitLapse(held) {
    const waitS = Math.max(1, seconds(held.hold_expires_at) - now());
    setTimeout(async () => {
      if (this.result !== held || !this.#stream) return;
      if (this.phase === "held") await this.#verify();
      this.#awaitLapse(held);
    }, waitS * 1000);
  }

  /** The hold seems to be over: it has lapsed, or was confirmed or dropped elsewhere. */
  async #verify() {
    const scheduling = await this.#scheduling().catch(() => null);
    if (this.phase !== "held" || !scheduling || ["held", "confirming"].includes(scheduling.state)) return;
    if (scheduling.state === "confirmed") this.#finish(scheduling);
    else this.restart(LAPSED);
  }

  #scheduling() {
    const gone = (problem) => (problem.status === 404 ? { state: "expired" } : Promise.reject(problem));
    return get(`v1/schedulings/${this.result.scheduling_id}`).catch(gone);
  }

  /** Fetch the steps at the first free start. A plan moves as one piece, so they fit any other start. */
  async #learnLayout() {
    if (this.layoutAsked) return;
    this.layoutAsked = true;
    const shape = this.#shape;
    const request = { ...this.question.request, hold: false, when_possible: true };
    const result = await call("POST", pathOf(this.question), request).catch(() => ({}));
    if (result.bookings && shape === this.#shape) this.#set({ layout: this.layout ?? layoutOf(result) });
  }

  #finish(scheduling) {
    this.close();
    this.#set({ phase: "confirmed", scheduling, remark: null, connected: true });
  }

  #set(changes) {
    Object.assign(this, changes);
    this.onChange();
  }
}

function layoutOf({ start, bookings }) {
  const zero = seconds(start);
  return bookings.map((each) => ({
    ...each,
    start: seconds(each.start) - zero,
    end: seconds(each.end) - zero,
  }));
}
