import { html, useState } from "../../vendor/preact.js";
import { api } from "../api.js";
import { dollars, firstFew, plural } from "../format.js";
import { useLoad } from "../hooks.js";
import { CopyButton, ErrorAlert, Tabs } from "../ui.js";

const LANGUAGES = { python: "Python", typescript: "TypeScript", curl: "curl" };

export function formOf(files) {
  const form = new FormData();
  for (const [name, file] of Object.entries(files)) if (file) form.append(name, file);
  return form;
}

/** An estimate in words. An unknown price is never shown as free. */
export function costInWords({ attempts, cost, cost_high, unpriced }) {
  const unknown = unpriced.length ? `no price is known for ${firstFew(unpriced)}` : "";
  const upperEnd = cost_high > cost ? ` to ${dollars(cost_high)}` : "";
  const price = [cost != null && `about ${dollars(cost)}${upperEnd}`, unknown].filter(Boolean).join("; ");
  return `${plural(attempts, "attempt")} · ${price || "no charge"}`;
}

/** It reports each keystroke, and no redraw overwrites what is being typed. */
export const CountInput = ({ value, onChange, ...rest }) => html`
  <input class="small-number" type="number" min="1" defaultValue=${value} ...${rest}
    onInput=${({ target }) => target.value >= 1 && onChange(Math.round(target.value))}
    onBlur=${({ target }) => (target.value = value)} />`;

export const RunToolsInput = ({ value, onChange }) => html`
  <label class="check"><input type="checkbox" checked=${value} onChange=${({ target }) => onChange(target.checked)} />Run tool calls</label>`;

export const Command = ({ text }) => html`
  <div class="row"><pre class="spacer" dir="auto">${text}</pre><${CopyButton} text=${text} /></div>`;

/** The programs that the API has at `path`. */
export function Programs({ path }) {
  const [language, setLanguage] = useState("python");
  const { value, error } = useLoad((signal) => api.get(path, { signal }), [path]);
  if (!value) return html`<${ErrorAlert} error=${error} />`;
  return html`
    <div class="stack">
      <div class="row">
        <${Tabs} label="Language" tabs=${LANGUAGES} chosen=${language} onChoose=${setLanguage} />
        <span class="spacer"></span><${CopyButton} text=${value[language]} label="Copy the program" />
      </div>
      <pre class="program" tabindex="0">${value[language]}</pre>
    </div>`;
}
