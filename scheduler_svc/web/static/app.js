// Chooses the view for the address, once it is known who is looking.

import { onNavigate, viewName } from "./base/address.js";
import { service, token } from "./base/api.js";
import { button } from "./base/controls.js";
import { fill, loading, refill, state } from "./base/dom.js";
import { pause } from "./base/poll.js";
import { bookView } from "./book/view.js";
import { timelineView } from "./chart/view.js";
import { pipelinesView } from "./pipelines/view.js";
import { referenceView } from "./reference/view.js";
import { schedulingsView } from "./schedulings/view.js";
import { watchConnection } from "./shell/connection.js";
import { showHeader } from "./shell/header.js";
import { signOut } from "./shell/provider.js";
import { identify, signInView } from "./shell/session.js";
import { siteView } from "./site/view.js";

const RETRY_MS = 1000;
const VIEWS = {
  "": { title: "Timeline", icon: "timeline", show: timelineView },
  book: { title: "Book", icon: "plus", show: bookView },
  pipelines: { title: "Pipelines", icon: "pipeline", show: pipelinesView },
  schedulings: { title: "My bookings", icon: "list", show: schedulingsView },
  site: { title: "Site", icon: "server", show: siteView, admin: true },
  docs: { title: "API", icon: "code", show: referenceView, open: true },
};

const main = document.getElementById("view");
let me; // null when signed out
let showing = new AbortController();

function show() {
  showing.abort();
  showing = new AbortController();
  const view = VIEWS[viewName()] ?? VIEWS[""];
  const context = { me, signal: showing.signal };
  document.title = [me || view.open ? view.title : "Sign in", me?.peer_id, "Scheduler"]
    .filter(Boolean)
    .join(" · ");
  showHeader(VIEWS, me);
  if (!me && !view.open) fill(main, signInView());
  else if (view.admin && me.role !== "admin")
    fill(
      main,
      state("This view is for admins", "Sign out, and sign in with a token that has the admin role."),
    );
  else fill(main, view.show(context));
  main.querySelector("[data-first]")?.focus();
}

let attempts = 0; // of several changes of caller in a row, only the last one is shown

async function begin() {
  const attempt = ++attempts;
  showing.abort(); // the view of the last caller must not act as the next one
  fill(main, loading("your account"));
  while (attempt === attempts) {
    try {
      const found = await identify();
      if (attempt !== attempts) return;
      me = found;
      return show();
    } catch (problem) {
      refill(main, [problem.message, attempt], () =>
        state(
          problem.status ? "The service does not let you in" : "The service does not answer",
          `${problem.message}. This page keeps trying.`,
          token() && button("Sign out", signOut),
        ),
      );
      await pause(RETRY_MS);
    }
  }
}

watchConnection();
service.addEventListener("token", begin);
await begin();
onNavigate(() => {
  show();
  scrollTo(0, 0);
  main.focus({ preventScroll: true });
});
