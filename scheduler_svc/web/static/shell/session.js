// Who is looking, and signing in.

import { freshToken, get, openSocket, project, service, setProject, setToken, token } from "../base/api.js";
import { button, checkbox, field, input, notice } from "../base/controls.js";
import { fill, h } from "../base/dom.js";
import { finishSignIn, forget, signOut, startSignIn } from "./provider.js";

const ANSWER_WITHIN_MS = 3000;
let signedIn = false;
let ended = false;
let provider; // where people sign in, if the site has one
let trouble = await finishSignIn().catch((problem) => problem.message);
let outsider; // why a person whom the provider knows is not let in

service.addEventListener("refused", () => {
  if (!signedIn) return;
  signedIn = false;
  ended = Boolean(token());
  forget();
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
  outsider = null;
  const me = (await isRefused(await freshToken())) ? null : await get("v1/me").catch(unlessRefused);
  signedIn = Boolean(me);
  ended ||= !me && !outsider && Boolean(token());
  if (me) trouble = null;
  else ({ provider } = await get("v1/login").catch(withoutProvider));
  return me;
}

function unlessRefused(problem) {
  if (problem.code === "not_a_member" && project()) {
    setProject(null);
    return get("v1/me");
  }
  if (problem.status === 403 && token()) outsider = problem.message;
  else if (problem.status !== 401) throw problem;
  return null;
}

/** A pasted token still works while the provider is down. */
function withoutProvider(problem) {
  trouble = problem.message;
  return {};
}

export function signInView() {
  if (outsider)
    return h(".card.sign-in.stack", h("h1", "No access"), notice("bad", outsider), button("Sign out", signOut));
  const offered = Boolean(provider?.authorization_endpoint);
  const pasted = input({ type: "password", required: true, "data-first": !offered });
  const lasting = checkbox("Stay signed in on this device");
  const outcome = h(
    "div",
    { role: "alert" },
    trouble && notice("bad", trouble),
    ended &&
      notice("warn", offered ? "Your sign-in has ended." : "Your token is no longer valid. Sign in with another."),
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
    forget();
    setToken(candidate, { lasting: lasting.control.checked });
  }

  if (offered)
    return h(
      ".card.sign-in.stack",
      h("div", h("h1", "Sign in"), h("p.muted", `With your account at ${new URL(provider.issuer).host}.`)),
      outcome,
      button("Sign in with your organisation", () => startSignIn(provider, lasting.control.checked), {
        kind: "primary",
        "data-first": true,
      }),
      lasting,
      h(
        "details",
        h("summary", "Use a token instead"),
        h("form.stack", { onsubmit }, field("Token", pasted), h("button.button", { type: "submit" }, "Sign in")),
      ),
    );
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
