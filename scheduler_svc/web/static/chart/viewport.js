// The stretch of time in view.

import { parameters, remember } from "../base/address.js";
import { DAY, HOUR, iso, now, readTime } from "../base/time.js";

const SHORTEST = HOUR;
const LONGEST = 31 * DAY;
const SUITING = [HOUR, 6 * HOUR, DAY, 3 * DAY, 7 * DAY, 30 * DAY];
const LEAD = 0.06; // the share of the view that lies before now, at first

const bounded = (span) => Math.round(Math.min(LONGEST, Math.max(SHORTEST, span)));

export class Viewport extends EventTarget {
  constructor(span, from = null) {
    super();
    this.span = bounded(span);
    this.from = from ?? now() - this.span * LEAD;
  }

  /** A viewport that is kept in the URL. `given` says whether the URL already had one. */
  static addressed(span) {
    const [from, to] = [parameters().from, parameters().to].map(readTime);
    const given = Boolean(from && to > from);
    const viewport = given ? new Viewport(to - from, from) : new Viewport(span);
    viewport.addEventListener("change", () => remember({ from: iso(viewport.from), to: iso(viewport.to) }));
    return Object.assign(viewport, { given });
  }

  get to() {
    return this.from + this.span;
  }

  /** Where a time lies, from 0 at the left edge to 1 at the right. */
  place(time) {
    return (time - this.from) / this.span;
  }

  timeAt(place) {
    return this.from + place * this.span;
  }

  show(from, span = this.span) {
    this.from = from;
    this.span = bounded(span);
    this.dispatchEvent(new Event("change"));
  }

  pan(share) {
    this.show(this.timeAt(share));
  }

  /** The time at `pivot` stays in its place. */
  zoom(span, pivot = this.pivot()) {
    this.show(this.timeAt(pivot) - pivot * bounded(span), span);
  }

  /** What matters most in view: the view's own `focus`, else now, else the middle. */
  pivot() {
    return [this.place(this.focus), this.place(now())].find((place) => place >= 0 && place <= 1) ?? 0.5;
  }

  showNow() {
    this.show(now() - this.span * LEAD);
  }

  /** Zoom only if something of this length would be too long or too short to make out. */
  suit(length) {
    if (length === Infinity || (length < this.span / 2 && length > this.span / 30)) return;
    this.zoom(SUITING.find((span) => span > 2 * length) ?? LONGEST);
  }

  reveal(time) {
    const place = this.place(time);
    if (place < 0 || place > 0.9) this.show(time - this.span / 3);
  }
}
