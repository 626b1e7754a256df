/** @typedef {Record<string, Record<string, number>>} Prices US dollars per million tokens, by model id or glob. */

const PRICE_NAMES = ["input", "output", "cache_read", "cache_write"];

/**
 * Parse lines of the form `MODEL INPUT OUTPUT [CACHE_READ [CACHE_WRITE]]`.
 * @param {string} text
 * @returns {Prices}
 */
export function parsePrices(text) {
  const entries = text.split("\n").flatMap((line, index) => {
    const [model, ...columns] = line.trim().split(/\s+/);
    if (!model) return [];
    const amounts = columns.map(Number);
    const isValid = amounts.every((amount) => Number.isFinite(amount) && amount >= 0);
    if (!isValid || amounts.length < 2 || amounts.length > PRICE_NAMES.length) {
      throw new Error(`Prices, line ${index + 1}: expected a model id and 2 to 4 numbers, as in "qwen3 0.2 0.6".`);
    }
    return [[model, Object.fromEntries(amounts.map((amount, column) => [PRICE_NAMES[column], amount]))]];
  });
  return Object.fromEntries(entries);
}

/**
 * @param {Prices} prices
 * @returns {string} The text that `parsePrices` reads.
 */
export function formatPrices(prices) {
  const lines = Object.entries(prices).map(([model, modelPrices]) => {
    const columnCount = Math.max(...Object.keys(modelPrices).map((name) => PRICE_NAMES.indexOf(name))) + 1;
    const amounts = PRICE_NAMES.slice(0, columnCount).map((name) => modelPrices[name] ?? modelPrices.input);
    return [model, ...amounts].join(" ");
  });
  return lines.join("\n");
}
