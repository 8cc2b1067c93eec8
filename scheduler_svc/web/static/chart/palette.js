// The theme's colours and patterns, for a canvas. css/legend.css draws the same in the legend.

import { h } from "../base/dom.js";

const COLOURS = [
  "own",
  "on-own",
  "own-soft",
  "others",
  "others-edge",
  "hold",
  "hold-soft",
  "heat",
  "bad",
  "surface",
  "line",
  "grid",
  "muted",
  "text",
];
const TILE = 8;
let cached;

addEventListener("theme", () => (cached = null));

function tileOf(ground) {
  const tile = new OffscreenCanvas(TILE * 2, TILE * 2).getContext("2d");
  tile.scale(2, 2);
  tile.fillStyle = ground;
  tile.fillRect(0, 0, TILE, TILE);
  return tile;
}

function repeated(tile) {
  const pattern = tile.createPattern(tile.canvas, "repeat");
  pattern.setTransform(new DOMMatrix().scale(0.5));
  return pattern;
}

function dots(ground, ink) {
  const tile = tileOf(ground);
  tile.fillStyle = ink;
  for (const x of [1, 5]) for (const y of [1, 5]) tile.fillRect(x, y, 1.5, 1.5);
  return repeated(tile);
}

function stripes(ground, ink, width, crossed) {
  const tile = tileOf(ground);
  for (const shift of [-TILE, 0, TILE]) {
    tile.moveTo(shift - TILE, TILE * 2);
    tile.lineTo(shift + TILE * 2, -TILE);
    if (!crossed) continue;
    tile.moveTo(shift - TILE, -TILE);
    tile.lineTo(shift + TILE * 2, TILE * 2);
  }
  Object.assign(tile, { strokeStyle: ink, lineWidth: width }).stroke();
  return repeated(tile);
}

function read() {
  const probes = COLOURS.map((name) => h("i", { style: { color: `var(--${name})` } }));
  const holder = document.body.appendChild(h("div", { hidden: true }, probes));
  const colours = Object.fromEntries(
    COLOURS.map((name, index) => [name, getComputedStyle(probes[index]).color]),
  );
  holder.remove();
  return {
    ...colours,
    ownHold: stripes(colours.surface, colours.own, 2.8),
    othersHold: stripes(colours["hold-soft"], colours.hold, 1.2),
    maintenance: stripes(colours.surface, colours["others-edge"], 0.8, true),
    outside: dots(colours.surface, colours.text),
    font: `600 11px ${getComputedStyle(document.body).fontFamily}`,
  };
}

export const palette = () => (cached ??= read());
