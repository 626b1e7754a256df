import { html } from "../../vendor/preact.js";

/**
 * Convert the field's text to `max_cost`: null if it is empty. Throw if it is not an amount.
 * @param {string} text
 * @returns {number | null}
 */
export function parseCostLimit(text) {
  const amount = text.trim().replace(/^\$/, "");
  if (!amount) return null;
  const maxCost = Number(amount);
  if (!Number.isFinite(maxCost) || maxCost < 0) {
    throw new Error("Cost limit: enter US dollars, such as 2.50, or leave it empty for no limit.");
  }
  return maxCost;
}

/**
 * A text input, because a number input reports invalid text as empty, which means no limit.
 * @param {{value: string, onChange: (text: string) => void}} props
 */
export function CostLimitInput({ value, onChange }) {
  /** @param {{target: HTMLInputElement}} event */
  const onInput = ({ target }) => onChange(target.value);
  return html`
    <label class="check" title="The most that this result may cost in total">Cost limit ($)
      <input class="small-number" type="text" inputmode="decimal" placeholder="None" value=${value} onInput=${onInput} />
    </label>`;
}
