// Numbers and lists as people read them.
import { groupBy } from "./reckon.js";

const SIGNIFICANT = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });

export function formatNumber(value) {
  return value >= 1000 ? WHOLE.format(value) : SIGNIFICANT.format(value);
}

export function inflect(count, noun) {
  return count === 1 ? noun : `${noun}s`;
}

export function formatCount(count, noun) {
  return `${formatNumber(count)} ${inflect(count, noun)}`;
}

export function formatSeconds(seconds) {
  if (seconds >= 1) return `${formatNumber(seconds)} s`;
  if (seconds >= 1e-3) return `${formatNumber(seconds * 1e3)} ms`;
  return `${formatNumber(seconds * 1e6)} µs`;
}

export function formatShare(share) {
  return `${(share * 100).toFixed(1)}%`;
}

// In thousands of millions a second, and empty for none.
export function formatRate(perSecond) {
  return perSecond > 0 ? (perSecond / 1e9).toFixed(1) : "";
}

// Source ops by type, as "MatMul, 2 Add".
export function formatOps(ops) {
  return [...groupBy(ops, (origin) => origin.op)]
    .map(([type, group]) => (group.length > 1 ? `${group.length} ${type}` : type))
    .join(", ");
}
