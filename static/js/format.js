export const count = (number) => number.toLocaleString("en-US");

export const plural = (number, one, many = `${one}s`) =>
  `${count(number)} ${number === 1 ? one : many}`;

export const percent = (share) => `${Math.round(share * 100)}%`;

export function seconds(time) {
  if (time < 0.9995) return `${Math.round(time * 1000)} ms`;
  return `${time.toFixed(time < 100 ? 1 : 0)} s`;
}

/** An unknown cost is never shown as zero, and neither is a small one. */
export function dollars(cost) {
  if (cost == null) return "cost unknown";
  const digits = cost > 0 && cost < 0.1 ? { maximumSignificantDigits: 2 } : {};
  return cost.toLocaleString("en-US", { style: "currency", currency: "USD", ...digits });
}

/** `names` are the first of `total`. */
export const listed = (names, total) => names.join(", ") + (total > names.length ? ` and ${total - names.length} more` : "");

export const firstFew = (names) => listed(names.length > 4 ? names.slice(0, 3) : names, names.length);

export const clip = (text, length) => (text.length > length ? `${text.slice(0, length)}…` : text);
