import { html } from "../../../vendor/preact.js";
import { parse, pretty } from "../../json.js";
import { IconButton } from "../../ui.js";
import { AttachmentList } from "./Attachments.js";
import { buildContent, getParts, isAttachment, isText } from "./messages.js";

/**
 * @typedef {import("./messages.js").Call} Call
 * @typedef {import("./messages.js").Entry} Entry
 * @typedef {import("./messages.js").Message} Message
 * @typedef {import("./messages.js").Part} Part
 * @typedef {(entry: Entry, undoDescription?: string) => void} OnChange A description makes the change undoable.
 */

/** @param {{label: string, value: string, onChange: (text: string) => void, isCode?: boolean}} props */
const TextField = ({ label, value, onChange, isCode = false }) => html`
  <textarea rows="1" aria-label=${label} placeholder=${label} value=${value} class=${isCode ? "mono" : ""}
    dir=${isCode ? "ltr" : "auto"} spellcheck=${!isCode}
    onInput=${(/** @type {any} */ event) => onChange(event.target.value)}></textarea>`;

/** @param {string} text */
function getJsonError(text) {
  try {
    parse(text.trim() || "{}");
    return "";
  } catch (error) {
    return /** @type {Error} */ (error).message;
  }
}

/** @param {Message} result */
function formatResult({ content }) {
  if (typeof content === "string") return content;
  // The server stores a list result as one `json` block.
  return pretty((content?.length === 1 && content[0]?.json) || (content ?? null));
}

/** @param {{entry: Entry, label: string, attachmentError: string, onChange: OnChange}} props */
export function TextFields({ entry, label, attachmentError, onChange }) {
  const stored = getParts(entry.message);
  const parts = stored.some(isText) ? stored : [...stored, { type: "text", text: "" }];
  /** @type {(parts: Part[], undoDescription?: string) => void} */
  const setParts = (next, undoDescription) =>
    onChange({ ...entry, message: { ...entry.message, content: buildContent(next) } }, undoDescription);
  /** @param {Part} part */
  const renderText = (part) => html`
    <${TextField} label=${label} value=${part.text}
      onChange=${(/** @type {string} */ text) => setParts(parts.with(parts.indexOf(part), { ...part, text }))} />`;
  return html`
    ${parts.filter(isText).map(renderText)}
    <${AttachmentList} parts=${parts.filter(isAttachment)} error=${attachmentError}
      onRemove=${(/** @type {Part} */ part) => setParts(parts.toSpliced(parts.indexOf(part), 1), "The attachment was removed.")} />`;
}

/** @param {{entry: Entry, call: Call, onChange: OnChange}} props */
function CallFields({ entry, call, onChange }) {
  const { message, results } = entry;
  const calls = message.tool_calls ?? [];
  const result = results.find((each) => each.tool_call_id === call.id);
  const otherResults = results.filter((each) => each.tool_call_id !== call.id);
  const [key, inputKey] = /** @type {["custom" | "function", string]} */ (
    call.custom ? ["custom", "input"] : ["function", "arguments"]
  );
  const { name, [inputKey]: input } = /** @type {Record<string, string>} */ (call[key]);
  const jsonError = call.custom ? "" : getJsonError(input);

  /** @param {object} fields */
  function updateCall(fields) {
    const updated = calls.with(calls.indexOf(call), { ...call, [key]: { ...call[key], ...fields } });
    onChange({ results, message: { ...message, tool_calls: updated } });
  }
  /** @type {(fields: object, undoDescription?: string) => void} */
  function updateResult(fields, undoDescription) {
    const updated = { role: "tool", tool_call_id: call.id, content: "", ...result, ...fields };
    const next = result ? results.with(results.indexOf(result), updated) : [...results, updated];
    onChange({ message, results: next }, undoDescription);
  }
  function deleteCall() {
    const remaining = calls.filter((each) => each !== call);
    onChange({ results: otherResults, message: { ...message, tool_calls: remaining } }, "The call was deleted.");
  }
  /** @param {Part} part */
  const removeImage = (part) =>
    updateResult({ parts: result?.parts?.filter((each) => each !== part) }, "The attachment was removed.");

  return html`
    <div class="transcript-call" role="group" aria-label="Call to ${name}">
      <div class="transcript-head">
        <input class="mono" aria-label="Tool name" placeholder="Tool name" list="transcript-tools" value=${name}
          onInput=${(/** @type {any} */ event) => updateCall({ name: event.target.value })} />
        <${IconButton} icon="trash" label="Delete the call" onClick=${deleteCall} />
      </div>
      <${TextField} label="Arguments" isCode value=${input} onChange=${(/** @type {string} */ text) => updateCall({ [inputKey]: text })} />
      ${jsonError && html`<span class="error-text">The arguments are not valid JSON: ${jsonError}</span>`}
      <div class="transcript-head">
        <span class="caption">${result ? "Result" : "No result"}</span>
        <label class="check small">
          <input type="checkbox" checked=${Boolean(result?.is_error)}
            onChange=${(/** @type {any} */ event) => updateResult({ is_error: event.target.checked })} />
          Error
        </label>
      </div>
      <${TextField} label="Result" isCode value=${result ? formatResult(result) : ""}
        onChange=${(/** @type {string} */ content) => updateResult({ content })} />
      <${AttachmentList} parts=${result?.parts?.filter(isAttachment)} onRemove=${removeImage} />
    </div>`;
}

/** @param {{entry: Entry, label: string, onChange: OnChange}} props */
export function AssistantFields({ entry, label, onChange }) {
  const { message } = entry;
  /** @param {string} name */
  const createSetter = (name) => (/** @type {string} */ text) =>
    onChange({ ...entry, message: { ...message, [name]: text } });
  return html`
    ${
      typeof message.reasoning === "string" &&
      html`
      <span class="caption">Reasoning</span>
      <${TextField} label="Reasoning" value=${message.reasoning} onChange=${createSetter("reasoning")} />`
    }
    <${TextField} label=${label} value=${message.content} onChange=${createSetter("content")} />
    ${message.tool_calls?.map((call) => html`<${CallFields} entry=${entry} call=${call} onChange=${onChange} />`)}`;
}
