import { html, useState } from "../../vendor/preact.js";
import { FormDialog } from "../accounts/parts.js";
import { api } from "../api.js";
import { parse, stringify } from "../json.js";
import { Field } from "../ui.js";
import { HeadersField, lines, NameField, numberOrNothing, readHeaders, SecretField, unusedName } from "./fields.js";
import { formatPrices, parsePrices } from "./prices.js";

const endsInV1 = (dialect) => dialect.startsWith("openai") || dialect === "completions";

function readQuirks(text) {
  try {
    return text.trim() ? parse(text) : {};
  } catch (error) {
    throw new Error(`Quirks must be a JSON object. ${error.message}`);
  }
}

function readDraft(form, preset) {
  const filled = (preset?.blanks ?? []).map(({ name }) => [name, form[`field.${name}`].trim()]);
  const { access_key, secret_key, session_token } = form;
  return {
    preset: preset?.name,
    dialect: form.dialect === preset?.dialect ? undefined : form.dialect,
    base_url: form.base_url.trim() === preset?.base_url ? "" : form.base_url.trim(),
    fields: Object.fromEntries(filled.filter(([, value]) => value)),
    key: form.key || (form.drop_key ? "" : undefined),
    aws: access_key || secret_key ? { access_key, secret_key, session_token } : undefined,
    headers: readHeaders(form),
    models: lines(form.models),
    prices: parsePrices(form.prices),
    quirks: readQuirks(form.quirks),
    text_format: form.text_format || undefined,
    local: Boolean(form.local),
    chat_template: form.chat_template,
    max_concurrency: numberOrNothing(form.max_concurrency),
    timeout: numberOrNothing(form.timeout),
  };
}

function freeName(wanted, taken) {
  let name = wanted;
  for (let number = 2; taken.includes(name); number++) name = `${wanted}-${number}`;
  return name;
}

const Blank = ({ blank, value }) => html`
  <${Field} label=${blank.title} hint=${blank.help}>
    <input name="field.${blank.name}" list="choices-${blank.name}" spellcheck=${false} defaultValue=${value ?? blank.default} />
    <datalist id="choices-${blank.name}">${blank.choices.map((choice) => html`<option value=${choice} />`)}</datalist>
  <//>`;

const AwsFields = () => html`
  <details class="fold">
    <summary>Use AWS credentials in place of an API key</summary>
    <div class="stack">
      <${SecretField} name="access_key" label="Access key ID" />
      <${SecretField} name="secret_key" label="Secret access key" />
      <${SecretField} name="session_token" label="Session token" hint="Only for temporary credentials." />
    </div>
  </details>`;

const Overrides = ({ options, dialect, textFormats }) => html`
  <${Field} label="Models" hint="Listed first in the picker, one a line. Any other id can be typed there.">
    <textarea name="models" class="mono" rows="2" spellcheck=${false} defaultValue=${(options.models ?? []).join("\n")} />
  <//>
  <${Field} label="Prices"
    hint="US dollars per million tokens. On each line: a model id or glob, input, output, and optionally cache read and cache write.">
    <textarea name="prices" class="mono" rows="2" spellcheck=${false} placeholder="qwen3* 0.2 0.6"
      defaultValue=${formatPrices(options.prices ?? {})} />
  <//>
  <${Field} label="Text format" hint="For a server that leaves calls in the reply's text.">
    <select name="text_format">
      <option value="">None: the server reads the calls</option>
      ${textFormats.map((name) => html`<option defaultSelected=${name === options.text_format}>${name}</option>`)}
    </select>
  <//>
  ${dialect === "completions" && html`
    <${Field} label="Chat template"
      hint="A hub id, the Jinja template, or a whole tokenizer_config.json. Empty: the model's id is its hub id.">
      <textarea name="chat_template" class="mono" rows="3" spellcheck=${false} defaultValue=${options.chat_template} />
    <//>`}
  <${Field} label="Quirks" hint="JSON that overrides what Sidecall assumes this server accepts.">
    <textarea name="quirks" class="mono" rows="2" spellcheck=${false} placeholder=${'{"strict": "no"}'}
      defaultValue=${options.quirks && stringify(options.quirks)} />
  <//>
  <div class="pair">
    <${Field} label="Requests at once">
      <input name="max_concurrency" type="number" placeholder="1000" defaultValue=${options.max_concurrency} />
    <//>
    <${Field} label="Idle timeout (seconds)">
      <input name="timeout" type="number" step="any" placeholder="600; local: 3600" defaultValue=${options.timeout} />
    <//>
  </div>`;

/** Adds a connection from `preset` (or none: any compatible server), or edits `connection`. */
export function ConnectionForm({ preset, connection, overview, onSaved, onClose }) {
  const options = connection?.options ?? {};
  const [dialect, setDialect] = useState(options.dialect ?? preset?.dialect ?? "openai-chat");
  const taken = overview.connections.filter(({ source }) => source !== "environment").map(({ name }) => name);
  const hosted = preset && !preset.local;
  const keySaved = connection?.credential && !connection.key_env;

  async function save(form) {
    const name = connection?.name ?? unusedName(form.name, taken);
    await api.put(`/api/providers/${name}`, readDraft(form, preset));
    onSaved(name);
  }

  const address = html`
    <${Field} label="Base URL" hint=${hosted
      ? "Only for a gateway or a proxy."
      : endsInV1(dialect) ? "It usually ends in /v1." : "The bare host, with no /v1."}>
      <input name="base_url" inputmode="url" spellcheck=${false} required=${!preset} autofocus=${!hosted}
        placeholder=${preset?.base_url ?? `https://llm.example.com${endsInV1(dialect) ? "/v1" : ""}`}
        defaultValue=${options.base_url ?? (preset?.local ? preset.base_url : "")} />
    <//>`;
  const wireFormat = html`
    <${Field} label="Wire format">
      <select name="dialect" value=${dialect} onChange=${(event) => setDialect(event.target.value)}>
        ${overview.dialects.map((name) => html`<option>${name}</option>`)}
      </select>
    <//>`;
  const keyHint = keySaved
    ? "Leave it empty to keep the saved one. A new URL clears it."
    : preset?.key_page && hosted
      ? html`<a href=${preset.key_page} target="_blank" rel="noreferrer">Get a key from ${preset.title}</a>`
      : "Only if the server asks for one.";

  return html`
    <${FormDialog} title=${connection ? `Edit ${connection.name}` : `Add ${preset?.title ?? "a compatible server"}`}
      action="Save and test" onSubmit=${save} onClose=${onClose}>
      ${!hosted && address}
      ${!preset && wireFormat}
      <${SecretField} name="key" label="API key" hint=${keyHint} autofocus=${hosted} />
      ${keySaved && html`<label class="check"><input type="checkbox" name="drop_key" /> Remove the saved key</label>`}
      ${preset?.blanks.map((blank) => html`<${Blank} blank=${blank} value=${options.fields?.[blank.name]} />`)}
      ${dialect === "bedrock" && html`<${AwsFields} />`}
      ${!connection && html`
        <${NameField} hint="Its models are written name/model." defaultValue=${freeName(preset?.name ?? "server", taken)} />`}
      <details class="fold">
        <summary>Advanced</summary>
        <div class="stack">
          ${hosted && address}
          ${preset && wireFormat}
          ${!preset && html`
            <label class="check">
              <input type="checkbox" name="local" defaultChecked=${options.local} /> It runs on my own machine, and costs nothing
            </label>`}
          <${HeadersField} saved=${connection?.headers} example="X-Team: research" />
          <${Overrides} options=${options} dialect=${dialect} textFormats=${overview.text_formats} />
        </div>
      </details>
    <//>`;
}
