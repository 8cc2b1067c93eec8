// The banner for a lost connection.

import { get, service } from "../base/api.js";
import { fill, h } from "../base/dom.js";
import { icon } from "../base/icons.js";
import { poll } from "../base/poll.js";
import { clock, now } from "../base/time.js";

export function watchConnection() {
  const banner = document.getElementById("connection");
  let outage;
  service.addEventListener("offline", () => {
    const advice = `What you see is from ${clock(now())}. This page reconnects by itself; if it does not, check that the service runs.`;
    fill(banner, icon("warning"), h("span", h("strong", "Disconnected. "), advice));
    document.body.classList.add("offline");
    outage = new AbortController();
    poll({ signal: outage.signal, everyMs: 1000 }, () => get("healthz"));
  });
  service.addEventListener("online", () => {
    fill(banner);
    document.body.classList.remove("offline");
    outage.abort();
  });
}
