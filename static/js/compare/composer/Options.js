import { html, useState } from "../../../vendor/preact.js";
import { clip } from "../../format.js";
import { Dialog, ErrorAlert, Icon, Tabs } from "../../ui.js";
import { same, withFields } from "../draft.js";
import { ModelInput, SimulatedUserInput, StepExpectationsInput } from "./ConversationInputs.js";
import {
  Check, JsonInput, LinesInput, NumberInput, RemoteMcpInput, Select, TextArea, TextInput, ToolChoiceInput,
} from "./inputs.js";

const EFFORTS = ["none", "minimal", "low", "medium", "high", "xhigh", "max"];

// `unset` is the value that a spec has when it leaves the field out. `wide` takes a whole row.
const CALLS = [
  { name: "tool_choice", label: "Tool choice", input: ToolChoiceInput, unset: "auto", group: true },
  { name: "reasoning_effort", label: "Reasoning effort", input: Select, options: EFFORTS },
  { name: "temperature", label: "Temperature", input: NumberInput },
  { name: "max_tokens", label: "Max tokens", input: NumberInput },
  { name: "parallel", label: "Allow parallel calls", unset: true },
  { name: "strict", label: "Strict schemas", unset: false },
];
const ADVANCED = [
  { name: "top_p", label: "Top p", input: NumberInput },
  { name: "seed", label: "Seed", input: NumberInput },
  { name: "stop", label: "Stop sequences", input: LinesInput, unset: [], placeholder: "One a line" },
  { name: "text_format", label: "Read calls from text as", input: Select },
  { name: "stream", label: "Stream the reply", unset: true },
  { name: "inline_refs", label: "Always inline $ref", unset: false },
  { name: "response_format", label: "JSON answer", input: JsonInput, wide: true, placeholder: '{"json_schema": {"type": "object"}}',
    hint: "Asks for the text as JSON. {} allows any object." },
  { name: "raw", label: "Raw request fields", input: JsonInput, unset: {}, wide: true, placeholder: '{"top_k": 20}',
    hint: "Merged into the provider's request. They cannot replace the model, messages or tools." },
];
const FEATURES = [
  { name: "web_search", label: "Web search", unset: false },
  { name: "web_fetch", label: "Web fetch", unset: false },
  { name: "code_execution", label: "Code execution", unset: false },
  { name: "programmatic", label: "Programmatic tool calls", unset: false },
  { name: "cache_tools", label: "Cache the tool definitions", unset: false },
  { name: "validated", label: "Gemini's VALIDATED mode", unset: false },
  { name: "tool_search", label: "Tool search", input: Select, options: ["regex", "bm25"], hint: 'Finds tools that have "defer_loading": true.' },
  { name: "file_search", label: "File search", input: LinesInput, unset: [], placeholder: "Vector store ids, one a line" },
  { name: "remote_mcp", label: "MCP servers that the provider calls itself", input: RemoteMcpInput, unset: [], wide: true, group: true },
  { name: "documents", label: "Documents to cite", input: JsonInput, unset: [], wide: true, placeholder: '[{"id": "faq", "data": {"text": "…"}}]' },
];
const REPEATS = { name: "repeats", label: "Repeats", input: NumberInput, unset: 1, placeholder: "1", hint: "Asks each model this many times." };
const TITLE = { name: "title", label: "Title", input: TextInput, unset: "", placeholder: "From the prompt" };
const LOOP = [
  { name: "max_turns", label: "Max turns", input: NumberInput, unset: 8, placeholder: "8" },
  { name: "retries", label: "Retries on provider errors", input: NumberInput, unset: 2, placeholder: "2" },
  { name: "results", label: "Mock results", input: JsonInput, unset: {}, wide: true,
    placeholder: '{"get_weather": {"result": {"celsius": 4}}}', hint: 'By tool. A list of rules, each with "when", chooses by arguments.' },
  { name: "expect", label: "Expected calls", input: JsonInput, wide: true,
    placeholder: '[{"name": "get_weather", "arguments": {"city": "Oslo"}}]', hint: "Each column then passes or fails. [] expects no call." },
];
const STEPS = { name: "steps", label: "Expected in each step", input: StepExpectationsInput, wide: true, group: true };
const CONVERSATION = [
  { name: "simulated_user", label: "Simulated user", input: SimulatedUserInput, wide: true, group: true,
    hint: "A model writes the user's messages after the prompt. It sees no system prompt or tool call." },
  { name: "judge", label: "Judge", input: ModelInput, wide: true, group: true,
    hint: 'A model that judges each rubric in the expected calls, as in {"rubric": "It asks before it refunds."}.' },
];
const SYSTEM = { name: "system", label: "System prompt", input: TextArea, wide: true };

const isUnset = (field, value) => value == null || same(value, field.unset);

function describe(field, value) {
  if (value === null) return `${field.label}: not set`;
  if (field.name === "tool_choice") return `Tool choice: ${clip(value.name ?? value.allowed?.join(", ") ?? String(value), 40)}`;
  if (typeof value === "object" || value === true) return field.label;
  return `${field.label}: ${value === false ? "no" : clip(String(value), 40)}`;
}

/** A few words for each option that is set, so that none acts unseen. */
export function summarise(spec) {
  const set = (fields, values = {}) =>
    fields.filter((field) => !isUnset(field, values[field.name])).map((field) => describe(field, values[field.name]));
  return [...set([REPEATS, ...CALLS, ...ADVANCED, ...LOOP, ...CONVERSATION, TITLE], spec), ...set(FEATURES, spec.features)];
}

/** The settings of a column that set it apart from the same model's other columns. */
export function distinction(column, columns) {
  const twins = columns.filter(({ model }) => model === column.model);
  const differs = ({ name }) => name in column && twins.some((twin) => !same(twin[name], column[name]));
  return [...CALLS, ...ADVANCED, SYSTEM].filter(differs).map((field) => describe(field, column[field.name])).join(", ");
}

function Control({ field, value, onChange, onReset, context }) {
  const { name, label, input, unset, wide, group, hint, ...props } = field;
  // After a reset the input starts again from the shared value.
  const [resets, setResets] = useState(0);
  const extras = input === JsonInput
    ? { label }
    : { tool_choice: { tools: context.tools }, text_format: { options: context.textFormats },
      simulated_user: { providers: context.providers }, judge: { providers: context.providers } }[name];
  const reset = () => {
    onReset();
    setResets(resets + 1);
  };
  return html`
    <div class="control ${wide ? "wide" : ""}">
      ${input
        ? html`
          <${group ? "div" : "label"} class="field">
            <span>${label}</span>
            <${input} key=${resets} value=${value ?? undefined} onChange=${onChange} ...${props} ...${extras} />
          <//>`
        : html`<${Check} label=${label} value=${value ?? unset} onChange=${onChange} />`}
      ${hint && html`<span class="hint">${hint}</span>`}
      ${onReset && html`<span class="hint">Only in this column. <button type="button" class="link" onClick=${reset}>Reset</button></span>`}
    </div>`;
}

/** `own` has what is set here. `shared`, for a column, has what holds where it sets nothing. */
const Controls = ({ fields, own, shared, onChange, context }) => html`
  <div class="controls">
    ${fields.map((field) => {
      const { name } = field;
      const change = (value) => {
        const plain = value ?? field.unset ?? null;
        onChange({ [name]: same(plain, shared?.[name] ?? field.unset ?? null) ? undefined : plain });
      };
      return html`
        <${Control} key=${name} field=${field} value=${name in own ? own[name] : shared?.[name]} onChange=${change}
          onReset=${shared && name in own && (() => onChange({ [name]: undefined }))} context=${context} />`;
    })}
  </div>`;

function Features({ own, shared, onChange, context }) {
  const features = own.features ?? shared?.features ?? {};
  function change(fields) {
    const next = withFields(features, fields);
    onChange({ features: same(next, shared?.features ?? {}) ? undefined : next });
  }
  return html`
    <p class="hint">The provider runs these on its side. One that lacks a feature says so in a notice.</p>
    <${Controls} fields=${FEATURES} own=${features} onChange=${change} context=${context} />`;
}

function Options({ title, sections, footer, onClose, onAddHistory, children, ...form }) {
  const [tab, setTab] = useState("calls");
  const tabs = { calls: "Calls", ...(sections.loop && { loop: "Turns", conversation: "Conversation" }), features: "Vendor features", advanced: "Advanced" };
  return html`
    <${Dialog} title=${title} onClose=${onClose}>
      <div class="stack options">
        ${children}
        <${Tabs} label="Groups of options" tabs=${tabs} chosen=${tab} onChoose=${setTab} />
        ${tab === "features" ? html`<${Features} ...${form} />` : html`<${Controls} fields=${sections[tab]} ...${form} />`}
        ${tab === "loop" && onAddHistory && html`
          <div><button type="button" class="button" onClick=${onAddHistory}><${Icon} name="plus" />Add earlier messages</button></div>`}
      </div>
      <${ErrorAlert} error=${form.context.error} />
      <div class="row end">${footer}<span class="spacer"></span><button type="button" class="button primary" onClick=${onClose}>Done</button></div>
    <//>`;
}

export const RunOptions = ({ spec, ...rest }) => html`
  <${Options} title="Options for all columns" own=${spec} ...${rest}
    sections=${{ calls: [...CALLS, REPEATS, TITLE], loop: LOOP, conversation: spec.steps?.length ? [STEPS, CONVERSATION[1]] : CONVERSATION, advanced: ADVANCED }}
    footer=${html`<span class="hint">Click a model to set options for its column alone.</span>`} />`;

export function ColumnOptions({ spec, column, onChange, onDuplicate, ...rest }) {
  const change = (fields) => onChange(withFields(column, fields));
  return html`
    <${Options} title=${column.model} own=${column} shared=${spec} onChange=${change} ...${rest}
      sections=${{ calls: [...CALLS, SYSTEM], advanced: ADVANCED }}
      footer=${html`<button type="button" class="button" onClick=${onDuplicate}><${Icon} name="copy" />Duplicate this column</button>`}>
      <label class="field">
        <span>Label</span>
        <${TextInput} value=${column.label} placeholder=${column.model} onChange=${(label) => change({ label })} />
      </label>
    <//>`;
}
