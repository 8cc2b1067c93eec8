// The check stream. One message is under way at a time, so a fast drag skips to its last position.

import { get, openSocket, project, service, token } from "../base/api.js";

const RETRY_MS = 1000;

export class CheckStream {
  #socket;
  #request;
  #sent = 0;
  #waiting = false;
  #superseded = false;
  #shown; // the token that the socket last showed

  /** `onReply` gets each result or problem, and whether it answers the latest request. */
  constructor(path, { onReply, onConnection }) {
    Object.assign(this, { path, onReply, onConnection });
    this.#open();
    service.addEventListener("renewed", this.#renew);
  }

  ask(request) {
    this.#request = request;
    this.#superseded = true;
    this.#send();
  }

  close() {
    clearTimeout(this.retry);
    service.removeEventListener("renewed", this.#renew);
    const socket = Object.assign(this.#socket, { onmessage: null, onclose: null });
    if (socket.readyState === WebSocket.CONNECTING) socket.onopen = () => socket.close();
    else socket.close();
  }

  #renew = () => {
    if (this.#shown && this.#socket.readyState === WebSocket.OPEN)
      this.#socket.send(JSON.stringify({ renew: (this.#shown = token()) }));
  };

  #send() {
    if (this.#waiting || !this.#superseded || this.#socket.readyState !== WebSocket.OPEN) return;
    [this.#waiting, this.#superseded] = [true, false];
    const caller = { token: (this.#shown = token()), project: project() };
    this.#socket.send(JSON.stringify({ ...this.#request, request_id: ++this.#sent, ...caller }));
  }

  #open() {
    const socket = (this.#socket = openSocket(this.path));
    this.#shown = null;
    socket.onopen = () => (this.onConnection(true), this.#send());
    socket.onmessage = ({ data }) => {
      const reply = JSON.parse(data);
      if ((reply.request_id ?? this.#sent) !== this.#sent) return;
      const latest = !this.#superseded;
      this.#waiting = false;
      this.#send();
      this.onReply(reply, latest);
    };
    socket.onclose = () => {
      [this.#waiting, this.#superseded] = [false, true];
      this.onConnection(false);
      get("v1/me").catch(() => {}); // tells the page whether the service or the token has gone
      this.retry = setTimeout(() => this.#open(), RETRY_MS);
    };
  }
}
