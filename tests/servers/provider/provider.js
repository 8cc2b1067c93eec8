// An OpenID provider for the tests: node provider.js PORT PEER_URL. Any password is right.

import { generateKeyPairSync } from "node:crypto";
import Provider from "oidc-provider";

const [port, peer] = process.argv.slice(2);
const GROUPS = { ada: ["/projects/climate", "/projects/genomics/leads", "/staff"], eve: ["/visitors"] };
// The key is encoded as it is made, since Node 20 can deadlock in a later `export`.
const key = generateKeyPairSync("rsa", {
  modulusLength: 2048,
  privateKeyEncoding: { format: "jwk" },
}).privateKey;

const provider = new Provider(`http://127.0.0.1:${port}`, {
  jwks: { keys: [key] },
  cookies: { keys: ["for tests only"] },
  clients: [
    {
      client_id: "scheduler",
      token_endpoint_auth_method: "none",
      grant_types: ["authorization_code", "refresh_token", "urn:ietf:params:oauth:grant-type:device_code"],
      redirect_uris: [`${peer}/`],
      post_logout_redirect_uris: [`${peer}/`],
    },
  ],
  claims: { profile: ["name"], email: ["email"] },
  clientBasedCORS: (_, origin) => origin === peer,
  findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub }) }),
  extraTokenClaims: (_, { accountId }) => ({ preferred_username: accountId, groups: GROUPS[accountId] }),
  issueRefreshToken: () => true,
  rotateRefreshToken: true, // a second use of one ends the whole sign-in
  features: {
    deviceFlow: { enabled: true },
    revocation: { enabled: true },
    resourceIndicators: {
      defaultResource: () => peer,
      useGrantedResource: () => true,
      getResourceServerInfo: () => ({
        scope: "profile",
        audience: "scheduler",
        accessTokenFormat: "jwt",
        accessTokenTTL: 600,
      }),
    },
  },
});

// Its pages import a font from the web, which the tests must not load.
provider.use(async (context, next) => {
  await next();
  if (typeof context.body === "string") context.body = context.body.replace(/@import url\(.*?\);/g, "");
  if (context.path === "/favicon.ico") context.status = 204;
});
provider.listen(port, "127.0.0.1", () => console.log("listening"));
