// Signing in with the site's identity provider: the code flow with PKCE, refresh, and signing out.

import { renewWith, replaceToken, setToken, tokenStorage } from "../base/api.js";

const PENDING = "scheduler-sign-in";
const GRANT = "scheduler-grant";
const RENEW_BEFORE_S = 60;
const LOOK_EVERY_MS = 5000;
const TIMEOUT_MS = 15_000;

const home = new URL("./", location.href).href;
const read = (storage, key) => JSON.parse(storage.getItem(key));
const base64url = (bytes) =>
  btoa(String.fromCharCode(...new Uint8Array(bytes)))
    .replaceAll("+", "-")
    .replaceAll("/", "_")
    .replaceAll("=", "");
const random = () => base64url(crypto.getRandomValues(new Uint8Array(32)));

/** The provider said no, as opposed to not answering. */
class Refusal extends Error {
  constructor({ error, error_description }) {
    super(`The provider refused the sign-in: ${error_description ?? error}`);
  }
}

function leaveFor(endpoint, query) {
  const url = new URL(endpoint);
  for (const [name, value] of Object.entries(query)) if (value) url.searchParams.set(name, value);
  location.assign(url);
}

const post = ({ client_id }, endpoint, form) =>
  fetch(endpoint, {
    method: "POST",
    body: new URLSearchParams({ client_id, ...form }),
    signal: AbortSignal.timeout(TIMEOUT_MS),
  });

/** The access token, and the grant that renews it. */
async function redeem(grant, form) {
  const { provider } = grant;
  const response = await post(provider, provider.token_endpoint, form).catch(() => null);
  const reply = await response?.json().catch(() => null);
  if (reply?.error && response.status < 429) throw new Refusal(reply);
  if (!reply?.access_token)
    throw new Error(`The provider does not answer, or does not allow calls from ${location.origin}`);
  const { access_token, expires_in = 300, refresh_token = grant.refresh_token } = reply;
  const renewAt = Date.now() + 1000 * Math.max(expires_in - RENEW_BEFORE_S, expires_in / 2);
  const id_token = reply.id_token ?? grant.id_token;
  return [access_token, JSON.stringify({ provider, refresh_token, id_token, renewAt })];
}

export async function startSignIn(provider, lasting) {
  if (!isSecureContext) throw new Error("Signing in with the provider needs an https address");
  const [state, verifier] = [random(), random()];
  const challenge = await crypto.subtle.digest("SHA-256", new TextEncoder().encode(verifier));
  sessionStorage.setItem(PENDING, JSON.stringify({ provider, state, verifier, lasting, from: location.href }));
  leaveFor(provider.authorization_endpoint, {
    response_type: "code",
    client_id: provider.client_id,
    scope: provider.scope,
    redirect_uri: home,
    state,
    code_challenge: base64url(challenge),
    code_challenge_method: "S256",
  });
}

/** If the provider has just sent the browser back, take its answer, and return to the view that was open. */
export async function finishSignIn() {
  const answer = Object.fromEntries(new URLSearchParams(location.search));
  if (!answer.state || !(answer.code || answer.error)) return;
  const { provider, state, verifier, lasting, from = home } = read(sessionStorage, PENDING) ?? {};
  sessionStorage.removeItem(PENDING);
  history.replaceState(null, "", from);
  if (answer.state !== state || (answer.iss ?? provider.issuer) !== provider.issuer)
    throw new Error("That sign-in was not started in this tab. Sign in again.");
  if (answer.error) throw new Refusal(answer);
  const [token, grant] = await redeem(
    { provider },
    { grant_type: "authorization_code", code: answer.code, redirect_uri: home, code_verifier: verifier },
  );
  forget();
  setToken(token, { lasting });
  tokenStorage().setItem(GRANT, grant);
}

function dueGrant() {
  const grant = read(tokenStorage(), GRANT);
  return grant?.refresh_token && Date.now() >= grant.renewAt ? grant : null;
}

/** Tabs take turns, since a refresh token may work only once. If the provider is down, the next call retries. */
async function renew() {
  if (!dueGrant()) return;
  await navigator.locks.request(GRANT, async () => {
    const old = dueGrant();
    if (!old) return;
    try {
      const form = { grant_type: "refresh_token", refresh_token: old.refresh_token };
      const [token, grant] = await redeem(old, form);
      if (!dueGrant()) return; // signed out meanwhile
      tokenStorage().setItem(GRANT, grant);
      replaceToken(token);
    } catch (problem) {
      if (problem instanceof Refusal) tokenStorage().removeItem(GRANT);
    }
  });
}

renewWith(renew);
setInterval(renew, LOOK_EVERY_MS);

/** Drop the token and its grant in this browser. */
export function forget() {
  for (const storage of [sessionStorage, localStorage]) storage.removeItem(GRANT);
  setToken(null);
}

/** Also end the session at the provider, or the next person at this browser would get in without a password. */
export async function signOut() {
  const { provider, refresh_token, id_token } = read(tokenStorage(), GRANT) ?? {};
  forget();
  if (refresh_token && provider.revocation_endpoint)
    await post(provider, provider.revocation_endpoint, { token: refresh_token }).catch(() => {});
  if (provider?.end_session_endpoint)
    leaveFor(provider.end_session_endpoint, {
      client_id: provider.client_id,
      id_token_hint: id_token,
      post_logout_redirect_uri: home,
    });
}
