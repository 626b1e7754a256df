// The owner's environments, with a checkbox that shares each with one member.
import { html } from "../../vendor/preact.js";
import { api } from "../api.js";
import { useAction } from "../hooks.js";
import { ErrorAlert } from "../ui.js";

/** @param {{member: {id: number, environments: string[]}, environments: string[], reload: () => void}} props */
export function EnvironmentGrants({ member, environments, reload }) {
  /** @param {HTMLInputElement} checkbox */
  async function saveGrant(checkbox) {
    const path = `/api/members/${member.id}/environments/${encodeURIComponent(checkbox.value)}`;
    try {
      await (member.environments.includes(checkbox.value) ? api.delete(path) : api.put(path));
    } finally {
      reload();
    }
  }
  const [save, { error }] = /** @type {[typeof saveGrant, {error: Error | null}]} */ (useAction(saveGrant));
  /** @param {MouseEvent & {target: HTMLInputElement}} event */
  function handleClick(event) {
    event.preventDefault(); // the checkbox shows only what the server has stored
    save(event.target);
  }
  const names = [...new Set([...environments, ...member.environments])];
  if (!names.length) return null;
  return html`
    <div class="row" role="group" aria-label="Shared environments">
      <span class="muted small">Shared environments:</span>
      ${names.map(
        (name) => html`
        <label class="check small">
          <input type="checkbox" value=${name} checked=${member.environments.includes(name)} onClick=${handleClick} />${name}
        </label>`,
      )}
    </div>
    <${ErrorAlert} error=${error} />`;
}
