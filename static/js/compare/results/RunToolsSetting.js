import { html, useEffect, useState } from "../../../vendor/preact.js";
import { api } from "../../api.js";
import { useAction } from "../../hooks.js";
import { listExecutorNames } from "../draft.js";

/**
 * Shows and changes the stored `run_tools` of `run`.
 * @param {{run: {id: string, run_tools: boolean, auto_approve: boolean, spec: {mcp?: object[]}}, onChange: () => void}} props
 */
export function RunToolsSetting({ run, onChange }) {
  // `auto_approve` covers only the environment.
  const isAutomatic = run.run_tools || (run.auto_approve && !run.spec.mcp?.length);
  const [isChecked, setIsChecked] = useState(isAutomatic);
  useEffect(() => setIsChecked(isAutomatic), [isAutomatic]);
  /** @param {boolean} runTools */
  async function saveSetting(runTools) {
    setIsChecked(runTools);
    try {
      await api.patch(`/api/runs/${run.id}`, { run_tools: runTools });
    } catch (requestError) {
      setIsChecked(!runTools);
      throw requestError;
    } finally {
      onChange();
    }
  }
  const [save, { busy, error }] = /** @type {[typeof saveSetting, {busy: boolean, error: Error | null}]} */ (
    useAction(saveSetting)
  );
  return html`
    <div class="row">
      <label class="check small">
        <input type="checkbox" checked=${isChecked} disabled=${busy} onChange=${() => save(!isChecked)} />
        Run calls on ${listExecutorNames(run.spec).join(" and ")} without asking, in this run
      </label>
      ${error && html`<span class="error-text" role="alert">${error.message}</span>`}
    </div>`;
}
