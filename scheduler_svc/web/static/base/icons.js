// Line icons on a grid of 16.

const SVG = "http://www.w3.org/2000/svg";
const RING = "M8 1.75a6.25 6.25 0 1 0 0 12.5a6.25 6.25 0 0 0 0-12.5";
const PATHS = {
  timeline: "M2 4h7M5.5 8H14M3.5 12H9",
  pipeline: "M1.5 6h4v4h-4zM10.5 2h4v4h-4zM10.5 10h4v4h-4zM5.5 8H8M10.5 4H8v8h2.5",
  plus: "M8 3v10M3 8h10",
  minus: "M3 8h10",
  list: "M6 4h8M6 8h8M6 12h8M2.5 4h.1M2.5 8h.1M2.5 12h.1",
  server: "M2.5 2.5h11v4.5h-11zM2.5 9h11v4.5h-11zM5 4.75h.1M5 11.25h.1",
  code: "M5.5 4.5L2 8l3.5 3.5M10.5 4.5L14 8l-3.5 3.5",
  left: "M10 3.5L5.5 8l4.5 4.5",
  right: "M6 3.5L10.5 8L6 12.5",
  yes: "M3.5 8.5l3 3l6-7",
  no: "M4 4l8 8M12 4l-8 8",
  warning: "M8 2.25L14.5 13.5h-13zM8 6.5v3M8 11.5v.1",
  clock: `${RING}M8 4.75V8l2.25 1.5`,
  play: "M5 3.5v9l7.5-4.5z",
  globe: `${RING}M2 8h12M8 2c-3 3-3 9 0 12c3-3 3-9 0-12`,
  theme: `${RING}M8 2v12M10 3v10M12 4.5v7`,
  calendar: "M2.5 3.5h11v10h-11zM2.5 6.75h11M5.5 2v2.5M10.5 2v2.5",
  copy: "M5.5 5.5h8v8h-8zM10.5 3V2.5h-8v8H3",
  download: "M8 2.5v8M4.75 7.5L8 10.75l3.25-3.25M3 13.5h10",
  grip: "M5.5 5L2.5 8l3 3M10.5 5l3 3l-3 3",
};

export function icon(name) {
  const svg = document.createElementNS(SVG, "svg");
  svg.setAttribute("viewBox", "0 0 16 16");
  svg.setAttribute("class", "icon");
  svg.setAttribute("aria-hidden", "true");
  svg.appendChild(document.createElementNS(SVG, "path")).setAttribute("d", PATHS[name]);
  return svg;
}
