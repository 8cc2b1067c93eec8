// The bar at the top: the views, the zone, the theme and the account.

import { link, viewName } from "../base/address.js";
import { setProject } from "../base/api.js";
import { button, iconButton, select } from "../base/controls.js";
import { fill, h } from "../base/dom.js";
import { icon } from "../base/icons.js";
import { ZONE } from "../base/time.js";
import { signOut } from "./provider.js";

const THEME = "scheduler-theme";
const root = document.documentElement;
const prefersDark = matchMedia("(prefers-color-scheme: dark)");

function applyTheme() {
  root.dataset.theme = localStorage.getItem(THEME) ?? (prefersDark.matches ? "dark" : "light");
  dispatchEvent(new Event("theme"));
}

/** Choosing the system's theme clears the saved choice, so the page follows the system again. */
function switchTheme() {
  const dark = root.dataset.theme !== "dark";
  if (dark === prefersDark.matches) localStorage.removeItem(THEME);
  else localStorage.setItem(THEME, dark ? "dark" : "light");
  applyTheme();
}

prefersDark.addEventListener("change", applyTheme);
applyTheme();

/** On a narrow screen only the project's name shows, and only if the peer has authentication. */
function account({ user, project, projects, role, authenticated }) {
  if (projects.length < 2)
    return h(
      `span.account.${authenticated ? "project" : ""}`,
      user && h("span", `${user} · `),
      h("strong", project),
      h("span", ` ${role}`),
    );
  const onchange = ({ target }) => setProject(target.value);
  return [
    select(
      projects.map((name) => [name, name]),
      { class: "project", "aria-label": "Project", value: project, onchange },
    ),
    h("span.account", h("strong", user), ` ${role}`),
  ];
}

export function showHeader(views, me) {
  const tabs = Object.entries(views)
    .filter(([, view]) => !view.admin || me?.role === "admin")
    .map(([name, view]) =>
      h(
        "a",
        { href: link(name), "aria-current": name === viewName() ? "page" : null },
        icon(view.icon),
        view.title,
      ),
    );
  fill(
    document.getElementById("top"),
    button("Skip to the content", () => document.getElementById("view").focus(), { kind: "skip" }),
    h(
      ".brand",
      h("img", { src: "static/icon.svg", alt: "" }),
      h("strong", "Scheduler"),
      me && h("span", me.peer_id),
    ),
    h("nav", { "aria-label": "Views" }, tabs),
    h("span.zone", { title: "All times are in this zone" }, icon("globe"), ZONE.replaceAll("_", " ")),
    me && account(me),
    me?.authenticated && button("Sign out", signOut),
    iconButton("theme", "Switch between light and dark", switchTheme),
  );
}
