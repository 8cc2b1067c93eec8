// Who is looking, and signing in.

import { get, openSocket, service, setToken, token } from "../base/api.js";
import { checkbox, field, input, notice } from "../base/controls.js";
import { fill, h } from "../base/dom.js";

const ANSWER_WITHIN_MS = 3000;
let signedIn = false;
let ended = false;

service.addEventListener("refused", () => {
  if (!signedIn) return;
  signedIn = false;
  ended = Boolean(token());
  setToken(null);
});

/** Ask over a WebSocket, since browsers log every HTTP 401 as an error, even for a signed-out visitor. */
function isRefused(candidate) {
  const socket = openSocket("v1/check/stream");
  return new Promise((resolve) => {
    socket.onopen = () => socket.send(JSON.stringify({ token: candidate }));
    socket.onmessage = ({ data }) => resolve(JSON.parse(data).status === 401);
    socket.onclose = () => resolve(false);
    setTimeout(resolve, ANSWER_WITHIN_MS, false);
  }).finally(() => socket.close());
}

/** The caller, or null if a token is needed. */
export async function identify() {
  signedIn = false;
  const unlessRefused = (problem) => (problem.status === 401 ? null : Promise.reject(problem));
  const me = (await isRefused(token())) ? null : await get("v1/me").catch(unlessRefused);
  signedIn = Boolean(me);
  ended ||= !me && Boolean(token());
  return me;
}

export function signInView() {
  const pasted = input({ type: "password", required: true, "data-first": true });
  const lasting = checkbox("Stay signed in on this device");
  const outcome = h(
    "div",
    { role: "alert" },
    ended && notice("warn", "Your token is no longer valid. Sign in with another."),
  );

  async function onsubmit(event) {
    event.preventDefault();
    const candidate = pasted.value.trim().replace(/^bearer\s+/i, "");
    if (!/^[!-~]+$/.test(candidate) || (await isRefused(candidate)))
      return fill(
        outcome,
        notice("bad", "This peer does not accept that token. Check that you copied all of it."),
      );
    ended = false;
    setToken(candidate, { lasting: lasting.control.checked });
  }

  return h(
    "form.card.sign-in.stack",
    { onsubmit },
    h("div", h("h1", "Sign in"), h("p.muted", "Paste your project’s token to continue.")),
    field("Token", pasted),
    lasting,
    outcome,
    h("button.button.primary", { type: "submit" }, "Sign in"),
    h(
      "p.muted",
      "No token yet? An admin of this site makes one with ",
      h("code", "scheduler-svc token create"),
      ".",
    ),
  );
}
