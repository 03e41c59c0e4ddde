// JSON whose integers stay exact: those beyond 2^53 are BigInts.

export function parse(text) {
  return /\d{16}/.test(text) ? JSON.parse(text, exact) : JSON.parse(text);
}

function exact(_, value, context) {
  if (typeof value !== "number" || Math.abs(value) <= Number.MAX_SAFE_INTEGER) return value;
  if (!context) throw new Error("this browser would round a large number here: use a newer one");
  return /^-?\d+$/.test(context.source) ? BigInt(context.source) : value;
}

export const isBranch = (value) => typeof value === "object" && value !== null;

export function stringify(value, indent) {
  const raw = (_, part) => (typeof part === "bigint" ? JSON.rawJSON(String(part)) : part);
  return JSON.stringify(value, raw, indent);
}

export const below = (pointer, key) =>
  `${pointer}/${key.replaceAll("~", "~0").replaceAll("/", "~1")}`;

/** Yields {path, before, after} for each difference. A side that lacks the path is undefined. */
export function* differences(before, after, path = "") {
  if (isBranch(before) && isBranch(after) && Array.isArray(before) === Array.isArray(after)) {
    const own = (branch, key) => (Object.hasOwn(branch, key) ? branch[key] : undefined);
    for (const key of new Set([...Object.keys(before), ...Object.keys(after)])) {
      yield* differences(own(before, key), own(after, key), below(path, key));
    }
  } else if (before !== after) {
    yield { path, before, after };
  }
}
