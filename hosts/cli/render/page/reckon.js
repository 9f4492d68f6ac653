// Sums, bounds and groups.

export function clamp(value, least, most) {
  return Math.min(Math.max(value, least), most);
}

export function sumOf(items, measure) {
  return items.reduce((total, item) => total + measure(item), 0);
}

// At least 0.
export function greatestOf(items, measure) {
  return items.reduce((most, item) => Math.max(most, measure(item)), 0);
}

// A map from each key to its items, in the order of first appearance.
export function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}
