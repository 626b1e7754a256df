// Chooses the draft's environment and its `config`, and imports its tools into the editor.
import { html, useState } from "../../../vendor/preact.js";
import { FormDialog } from "../../accounts/parts.js";
import { api } from "../../api.js";
import { isObject, parse, pretty } from "../../json.js";
import { describeApproval, EnvironmentTools } from "../../providers/Environments.js";
import { Field } from "../../ui.js";
import { changed } from "../draft.js";

/**
 * @typedef {{name: string, config?: object, tools?: string[]}} Settings
 * @typedef {{toolsText: string, spec: {environment?: Settings}}} Draft
 * @typedef {{name: string}} Tool
 */

/** @param {string} text */
function parseConfig(text) {
  if (!text.trim()) return undefined;
  let config;
  try {
    config = parse(text);
  } catch (error) {
    throw new Error(`Config is not valid JSON: ${/** @type {Error} */ (error).message}`);
  }
  if (!isObject(config)) throw new Error("Config must be a JSON object.");
  return config;
}

/**
 * @param {{environments: import("../../providers/Environments.js").Environment[], draft: Draft, tools: Tool[],
 *   onReplace: (draft: Draft, description: string) => void, onClose: () => void}} props
 */
export function EnvironmentDialog({ environments, draft, tools, onReplace, onClose }) {
  const current = draft.spec.environment;
  const isAvailable = environments.some(({ name }) => name === current?.name);
  const [name, setName] = useState((isAvailable ? current?.name : environments[0]?.name) ?? "");
  const selected = environments.find((environment) => environment.name === name);
  const isCurrent = Boolean(current) && name === current?.name;

  /** @param {{config?: string, import_tools?: string}} form */
  async function saveSettings(form) {
    if (!selected) {
      onReplace(changed(draft, { environment: undefined }), "The environment was removed. Its tools remain.");
    } else if (isCurrent && !form.import_tools) {
      const environment = { ...current, config: parseConfig(form.config ?? "") };
      onReplace(changed(draft, { environment }), `The config of ${name} was changed.`);
    } else {
      const config = parseConfig(form.config ?? "");
      /** @type {Tool[]} */
      const imported = (await api.get(`/api/environments/${encodeURIComponent(name)}/tools`)).tools;
      const names = imported.map((tool) => tool.name);
      const isReplaced = (/** @type {Tool} */ tool) => names.includes(tool.name) || current?.tools?.includes(tool.name);
      const others = isCurrent ? tools.filter((tool) => !isReplaced(tool)) : [];
      const next = changed(draft, { environment: { name, config, tools: names } });
      onReplace({ ...next, toolsText: pretty([...others, ...imported]) }, `The tools of ${name} replaced your tools.`);
    }
    onClose();
  }

  return html`
    <${FormDialog} title="Environment" action="Use" onSubmit=${saveSettings} onClose=${onClose}>
      <${Field} label="Environment" hint=${selected && `Each lane gets its own instance. ${describeApproval(selected)}`}>
        <select autofocus value=${name} onChange=${(/** @type {{target: HTMLSelectElement}} */ event) => setName(event.target.value)}>
          <option value="">None</option>
          ${environments.map((environment) => html`<option value=${environment.name}>${environment.name}</option>`)}
        </select>
      <//>
      ${
        selected &&
        html`
        <${EnvironmentTools} key=${name} name=${name} />
        <${Field} label="Config" hint="Optional. A JSON object of the constructor's arguments.">
          <textarea key=${name} name="config" class="mono" rows="3" spellcheck=${false}
            defaultValue=${isCurrent && current?.config ? pretty(current.config) : ""}></textarea>
        <//>
        ${isCurrent && html`<label class="check"><input type="checkbox" name="import_tools" />Import its tools again</label>`}`
      }
    <//>`;
}
