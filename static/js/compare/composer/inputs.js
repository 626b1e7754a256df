// Each input takes `value` and `onChange`. An empty one gives undefined.
import { html, useState } from "../../../vendor/preact.js";
import { parse, pretty } from "../../json.js";
import { UNPARSED } from "../draft.js";
import { useMcpServers } from "./McpImport.js";

/** The text as it is typed, which its value could not give back. */
function useText(initial, read, onChange) {
  const [text, setText] = useState(initial);
  function onInput({ target }) {
    setText(target.value);
    onChange(target.value.trim() ? read(target.value) : undefined);
  }
  return { value: text, onInput };
}

export function TextInput({ value, onChange, ...rest }) {
  return html`<input dir="auto" ...${useText(value ?? "", String, onChange)} ...${rest} />`;
}

export function TextArea({ value, onChange, ...rest }) {
  return html`<textarea dir="auto" rows="2" ...${useText(value ?? "", String, onChange)} ...${rest}></textarea>`;
}

function readNumber(text) {
  if (/^\s*-?[1-9]\d*\s*$/.test(text)) return parse(text);
  // What is no number goes as it is, and the server says what is wrong with it.
  return Number.isFinite(Number(text)) ? Number(text) : text;
}

export function NumberInput({ value, onChange, ...rest }) {
  const text = useText(String(value ?? ""), readNumber, onChange);
  return html`<input inputmode="decimal" aria-invalid=${typeof value === "string"} placeholder="Not set" ...${text} ...${rest} />`;
}

export function LinesInput({ value = [], onChange, ...rest }) {
  const write = (line) => line.replaceAll("\n", "\\n");
  const read = (text) => text.split("\n").filter(Boolean).map((line) => line.replaceAll("\\n", "\n"));
  return html`<textarea class="mono" rows="1" ...${useText(value.map(write).join("\n"), read, onChange)} ...${rest}></textarea>`;
}

function readJson(text, label) {
  try {
    return parse(text);
  } catch (error) {
    return { [UNPARSED]: text, cause: error.message, label };
  }
}

export function JsonInput({ value, label, onChange, ...rest }) {
  const text = useText(() => (value == null ? "" : (value[UNPARSED] ?? pretty(value))), (source) => readJson(source, label), onChange);
  const cause = value?.[UNPARSED] && value.cause;
  return html`
    <textarea class="mono" rows="2" spellcheck=${false} aria-invalid=${Boolean(cause)} ...${text} ...${rest}></textarea>
    ${cause && html`<span class="error-text" role="alert">${cause}</span>`}`;
}

export const Select = ({ value, onChange, options, unset = "Not set" }) => html`
  <select value=${value ?? ""} onChange=${(event) => onChange(event.target.value || undefined)}>
    <option value="">${unset}</option>
    ${options.map((option) => html`<option>${option}</option>`)}
  </select>`;

export const Check = ({ value, onChange, label }) => html`
  <label class="check">
    <input type="checkbox" checked=${Boolean(value)} onChange=${(event) => onChange(event.target.checked)} />
    <span dir="auto">${label}</span>
  </label>`;

const CHOICES = {
  auto: "The model decides",
  required: "It must call a tool",
  none: "It may call none",
  name: "It must call this tool",
  allowed: "It may call only these",
};

export function ToolChoiceInput({ value = "auto", onChange, tools }) {
  const names = tools.map((tool) => tool.name);
  const mode = typeof value === "string" ? value : value.allowed ? "allowed" : "name";
  const fresh = { name: { name: names[0] }, allowed: { allowed: names.slice(0, 1) } };
  const allow = (name, on) => {
    const allowed = names.filter((each) => (each === name ? on : value.allowed.includes(each)));
    onChange(allowed.length ? { ...value, allowed } : "none");
  };
  return html`
    <select aria-label="Tool choice" value=${mode} onChange=${({ target }) => onChange(fresh[target.value] ?? target.value)}>
      ${Object.entries(CHOICES).map(([key, text]) => html`
        <option value=${key} disabled=${key in fresh && !names.length}>${text}</option>`)}
    </select>
    ${mode === "name" && html`
      <select aria-label="The tool to call" value=${value.name} onChange=${({ target }) => onChange({ name: target.value })}>
        ${names.map((name) => html`<option>${name}</option>`)}
      </select>`}
    ${mode === "allowed" && html`
      <div class="mcp-tools">
        ${names.map((name) => html`<${Check} label=${name} value=${value.allowed.includes(name)} onChange=${(on) => allow(name, on)} />`)}
      </div>
      <${Check} label="It must call one of them" value=${value.mode === "required"}
        onChange=${(on) => onChange({ allowed: value.allowed, ...(on && { mode: "required" }) })} />`}`;
}

export function RemoteMcpInput({ value = [], onChange }) {
  const servers = useMcpServers().value?.servers;
  const put = (server, choice) => {
    const next = [...value.filter((each) => each.server !== server), ...(choice ? [{ server, ...choice }] : [])];
    onChange(next.length ? next : undefined);
  };
  if (!servers?.length) return html`<span class="hint">Save an MCP server under <a href="/providers#mcp">Providers</a> first.</span>`;
  return servers.map(({ name }) => {
    const chosen = value.find((each) => each.server === name);
    return html`
      <div class="row">
        <${Check} label=${name} value=${chosen} onChange=${(on) => put(name, on && {})} />
        ${chosen && html`
          <${Check} label="Ask me before each call" value=${chosen.require_approval !== false}
            onChange=${(on) => put(name, { require_approval: on })} />`}
      </div>`;
  });
}
