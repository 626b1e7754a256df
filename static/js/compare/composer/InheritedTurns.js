import { html } from "../../../vendor/preact.js";
import { plural } from "../../format.js";

/**
 * On a fork's page: shows and controls whether Run sends the turns that the fork inherited.
 * @param {object} props
 * @param {number} props.turnCount
 * @param {boolean} props.isAvailable False if the draft's prompt is not the one that the turns answer.
 * @param {boolean} props.isChecked
 * @param {(isChecked: boolean) => void} props.onChange
 */
export function InheritedTurns({ turnCount, isAvailable, isChecked, onChange }) {
  const turns = `the fork's ${plural(turnCount, "inherited turn")}`;
  if (!isAvailable) {
    return html`<p class="hint" role="status">The prompt has changed, so Run starts a new conversation, without ${turns}.</p>`;
  }
  return html`
    <label class="check small">
      <input type="checkbox" checked=${isChecked} onChange=${() => onChange(!isChecked)} />
      After the prompt, send ${turns} and its next message
    </label>`;
}
