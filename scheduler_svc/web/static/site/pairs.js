// Maps as people type them: "cpu=64, memory=256Gi".

import { inOrder, quantity } from "../base/amounts.js";

/** A value may hold any character but `separator`. */
export function readPairs(text, what, separator = /[,\n]/) {
  const pairs = new Map();
  for (const part of text.split(separator).filter((each) => each.trim())) {
    const [, name, value] = part.match(/^\s*([^=]*[^=\s])\s*=\s*(.*\S)\s*$/) ?? [];
    if (!name) throw new Error(`${what}: write “${part.trim()}” as name=value`);
    if (pairs.has(name)) throw new Error(`${what}: “${name}” is given twice`);
    pairs.set(name, value);
  }
  return Object.fromEntries(pairs);
}

export const writeAmounts = (numbers = {}) =>
  inOrder(Object.keys(numbers))
    .map((name) => `${name}=${quantity(name, numbers[name])}`)
    .join(", ");
