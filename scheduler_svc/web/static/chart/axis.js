// The time axis: days over hours, or months over days. Ticks follow the viewer's clock through its changes.

import { h, percent } from "../base/dom.js";
import { DAY, clock, day, format, midnight, now, toDate } from "../base/time.js";

const STEPS_MIN = [5, 10, 15, 30, 60, 120, 180, 360, 720];
const LABEL_PX = 56;
const TEXT_PX = 42; // of a label, and of the clock on the line for now
const DAY_LABEL_PX = 24;

const month = format({ month: "long", year: "numeric" });
const weekday = format({ weekday: "short", day: "numeric" });

export function ticksOf(viewport, width) {
  const days = [];
  for (let time = midnight(viewport.from); time < viewport.to; time = midnight(time, 1)) days.push(time);
  const dayPx = (width * DAY) / viewport.span;
  const step = STEPS_MIN.find((minutes) => (dayPx * minutes) / 1440 >= LABEL_PX);
  if (step) {
    const times = days.flatMap((start) =>
      Array.from({ length: 1440 / step }, (_, index) => toDate(start).setHours(0, index * step) / 1000),
    );
    const minor = [...new Set(times)].filter((time) => time >= viewport.from && time < viewport.to);
    return { major: days, minor, nameMajor: day, nameMinor: clock };
  }
  const date = (time) => toDate(time).getDate();
  return {
    major: days.filter((time, index) => !index || date(time) === 1),
    minor: days.filter(
      (time) => time >= viewport.from && (dayPx >= DAY_LABEL_PX || toDate(time).getDay() === 1),
    ),
    nameMajor: month,
    nameMinor: dayPx >= LABEL_PX || dayPx < DAY_LABEL_PX ? weekday : date,
  };
}

export function axisLabels(viewport, width, { major, minor, nameMajor, nameMinor }) {
  const pxTo = (later, time) => ((later - time) / viewport.span) * width;
  const hasRoom = (time) =>
    pxTo(viewport.to, time) > TEXT_PX && Math.abs(pxTo(now(), time) - TEXT_PX / 2) > TEXT_PX;
  const place = (time) => Math.min(1, Math.max(0, viewport.place(time)));
  return [
    major.map((time, index) => {
      const style = {
        left: percent(place(time)),
        width: percent(place(major[index + 1] ?? Infinity) - place(time)),
      };
      return h("span.major", { style }, h("b", nameMajor(time)));
    }),
    minor.map((time) =>
      h("span.minor", { style: { left: percent(place(time)) } }, hasRoom(time) && nameMinor(time)),
    ),
  ];
}
