// The window of the request on the timeline, which the pointer and the arrow keys move.

import { h, percent } from "../base/dom.js";
import { icon } from "../base/icons.js";
import { HOUR, MINUTE, clock, daysLater, moment, now, snap } from "../base/time.js";

const GRAINS = [MINUTE, 5 * MINUTE, 15 * MINUTE, 30 * MINUTE, HOUR];
const ARROWS = { ArrowLeft: -15 * MINUTE, ArrowRight: 15 * MINUTE };
const PAGES = { PageDown: -1, PageUp: 1 }; // days, which keep the hour when the clocks change

/** Round a time to suit the zoom. A time in the past gives null, which means as soon as possible. */
export function startAt(time, viewport) {
  const start = snap(time, GRAINS.find((grain) => grain >= viewport.span / 300) ?? HOUR);
  return start > now() ? start : null;
}

/** Returns a function that shows the window. `onMove` gets each new start. */
export function addHandle(chart, onMove) {
  const { viewport } = chart;
  const text = h("span");
  const band = h(".window", { hidden: true });
  const grip = h(
    ".grip",
    { hidden: true, role: "slider", tabindex: 0, "aria-label": "Start on the timeline" },
    icon("grip"),
    text,
  );
  let shown, grabbedAt;

  for (const element of [band, grip]) {
    const timeOf = (event) => viewport.timeAt(chart.placeOf(event));
    element.addEventListener("pointerdown", (event) => {
      event.stopPropagation();
      if (shown.locked || event.button) return;
      element.setPointerCapture(event.pointerId);
      grabbedAt = timeOf(event) - shown.start;
    });
    element.addEventListener("pointermove", (event) => {
      if (!element.hasPointerCapture(event.pointerId)) return;
      onMove(startAt(Math.min(viewport.to, timeOf(event) - grabbedAt), viewport), { dragged: true });
    });
  }

  grip.addEventListener("keydown", (event) => {
    const [days, step] = [PAGES[event.key], ARROWS[event.key] * (event.shiftKey ? 4 : 1)];
    if (!(days || step) || shown.locked) return;
    event.preventDefault();
    const start = snap(days ? daysLater(shown.start, days) : shown.start + step, 15 * MINUTE);
    shown.start = Math.max(start, now());
    onMove(start > now() ? start : null);
  });

  chart.veil.append(band);
  chart.axis.append(grip);

  return (window) => {
    shown = window;
    band.hidden = grip.hidden = !window;
    if (!window) return;
    const [left, right] = [window.start, window.end].map((time) =>
      Math.min(1.1, Math.max(-0.1, viewport.place(time))),
    );
    band.dataset.tone = grip.dataset.tone = window.tone;
    band.style.left = percent(left);
    band.style.width = percent(right - left);
    band.classList.toggle("locked", window.locked);
    grip.style.setProperty("--at", percent(left));
    text.textContent = clock(window.start);
    Object.assign(grip, {
      ariaValueMin: Math.floor(Math.min(now(), window.start)),
      ariaValueMax: Math.ceil(Math.max(viewport.to, window.start)),
      ariaValueNow: Math.floor(window.start),
      ariaValueText: moment(window.start),
      ariaDisabled: window.locked,
    });
  };
}
