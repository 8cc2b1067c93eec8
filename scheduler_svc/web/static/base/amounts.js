// Amounts, for people.

const NAMES = { cpu: "CPU", gpu: "GPU", memory: "Memory", storage: "Storage" };
const ORDER = ["gpu", "cpu", "memory", "storage"];
const PREFIXES = ["", "K", "M", "G", "T", "P", "E"];
const BASES = { memory: 1024, storage: 1000 };

const digits = new Intl.NumberFormat("en-GB", { maximumFractionDigits: 2 });
const cents = new Intl.NumberFormat("en-GB", { minimumFractionDigits: 2, maximumFractionDigits: 2 });
const rank = (name) => (ORDER.includes(name) ? ORDER.indexOf(name) : ORDER.length);
const own = (table, name) => (Object.hasOwn(table, name) ? table[name] : undefined);

export const dimensionName = (dimension) => own(NAMES, dimension) ?? dimension;

export const inOrder = (dimensions) =>
  [...new Set(dimensions)].sort((a, b) => rank(a) - rank(b) || a.localeCompare(b));

export const isBytes = (dimension) => Object.hasOwn(BASES, dimension);

function unitOf(dimension, size) {
  if (!isBytes(dimension)) return [1, dimensionName(dimension)];
  const base = BASES[dimension];
  const power = Math.max(
    0,
    PREFIXES.findLastIndex((_, each) => size >= base ** each),
  );
  return [base ** power, `${PREFIXES[power]}${power && base === 1024 ? "i" : ""}B`];
}

/** "4 GPU", "32 GiB". */
export function amount(dimension, number) {
  const [size, unit] = unitOf(dimension, number);
  return `${digits.format(number / size)} ${unit}`;
}

/** "6 of 8 GPU". */
export const share = (dimension, part, whole) =>
  `${digits.format(part / unitOf(dimension, whole)[0])} of ${amount(dimension, whole)}`;

/** "4 GPU · 32 GiB". A quantity that is text stays as it was written. */
export const amounts = (numbers = {}) =>
  inOrder(Object.keys(numbers))
    .map((name) =>
      typeof numbers[name] === "string" ? `${numbers[name]} ${name}` : amount(name, numbers[name]),
    )
    .join(" · ");

/** A quantity that the service reads back as exactly this number. */
export function quantity(dimension, number) {
  for (let power = PREFIXES.length - 1; isBytes(dimension) && number && power; power--) {
    if (number % 1000 ** power === 0) return `${number / 1000 ** power}${PREFIXES[power]}B`;
    if (number % 1024 ** power === 0) return `${number / 1024 ** power}${PREFIXES[power]}i`;
  }
  return String(number);
}

/** Advice for a size that was typed without a unit, if there is one. The service would read 32 as 32 bytes. */
export function missingUnit(typed) {
  const [name, size] =
    Object.entries(typed).find(([each, text]) => isBytes(each) && +text > 0 && +text < 1e6) ?? [];
  return name && `Give the ${name} a unit, as in ${+size}Gi or ${+size}GB.`;
}

export const count = (number, noun) => `${digits.format(number)} ${noun}${number === 1 ? "" : "s"}`;

/** "1,250.50", from a sum as text. One below a cent keeps its digits, so that it does not look free. */
export const money = (sum) => (sum > 0 && sum < 0.01 ? String(sum) : cents.format(sum));

/** "12.50 EUR + 3.00 credits", and nothing for what is free. */
export const price = (sums = {}) =>
  Object.entries(sums)
    .map(([currency, sum]) => `${money(sum)} ${currency}`)
    .join(" + ");
