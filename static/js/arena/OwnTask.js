import { html, useEffect, useState } from "../../vendor/preact.js";
import { api } from "../api.js";
import { readTools } from "../compare/composer/checks.js";
import { Editor } from "../Editor.js";
import { useKeys } from "../hooks.js";
import { confirmLargeRun } from "../large-run.js";
import { Field } from "../ui.js";

const DRAFT = "sidecall:arena-draft";
const EMPTY = { tools: "", system: "", prompt: "", kind: "other" };

async function startBattle({ tools, system, prompt, kind }, options) {
  const paste = await readTools(tools);
  // A whole request body brings its own messages and settings. Only its model is left out.
  const spec = { ...paste.spec, models: [], tools: paste.tools, ...(system && { system }), ...(prompt && { prompt }) };
  if (!(await confirmLargeRun(await api.post("/api/arena/estimate", spec)))) return null;
  return api.post(`/api/battles?${new URLSearchParams({ kind })}`, spec, options);
}

export function OwnTask({ kinds, disabled, onStart }) {
  const [draft, setDraft] = useState(() => JSON.parse(sessionStorage.getItem(DRAFT)) ?? EMPTY);
  useEffect(() => sessionStorage.setItem(DRAFT, JSON.stringify(draft)), [draft]);
  const set = (name, value) => setDraft((now) => ({ ...now, [name]: value }));
  const bound = (name) => ({ value: draft[name], onInput: (event) => set(name, event.target.value) });
  const start = () => disabled || onStart((options) => startBattle(draft, options));
  useKeys({ "Mod+Enter": start });
  return html`
    <div class="own-task">
      <div class="field">
        <span>Tools</span>
        <${Editor} label="Tools" value=${draft.tools} onChange=${(text) => set("tools", text)}
          placeholder="Paste tools in any vendor's shape, or a whole request" />
      </div>
      <div class="stack">
        <${Field} label="Prompt"><textarea rows="4" dir="auto" ...${bound("prompt")}></textarea><//>
        <${Field} label="System prompt (optional)"><textarea rows="2" dir="auto" ...${bound("system")}></textarea><//>
        <div class="row launch">
          <${Field} label="Kind of task">
            <select ...${bound("kind")}>${kinds.map((kind) => html`<option>${kind}</option>`)}</select>
          <//>
          <button type="button" class="button primary" disabled=${disabled} onClick=${start}>
            Start a battle <kbd aria-hidden="true">Ctrl ↵</kbd>
          </button>
        </div>
      </div>
    </div>`;
}
