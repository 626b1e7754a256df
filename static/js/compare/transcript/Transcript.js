import { html, useLayoutEffect, useRef, useState } from "../../../vendor/preact.js";
import { clip, plural } from "../../format.js";
import { pretty } from "../../json.js";
import { Icon, IconButton } from "../../ui.js";
import { UNPARSED } from "../draft.js";
import { AttachButton, useAttachmentInput } from "./Attachments.js";
import { HistoryJsonDialog } from "./HistoryJson.js";
import { AssistantFields, TextFields } from "./MessageFields.js";
import { buildContent, flattenEntries, generateCallId, getParts, groupEntries, isEditable } from "./messages.js";

/**
 * @typedef {import("./messages.js").Entry} Entry
 * @typedef {import("./messages.js").Message} Message
 * @typedef {import("./messages.js").Part} Part
 */

/** @type {Record<string, string>} */
const ROLE_LABELS = { system: "System", user: "User", assistant: "Assistant" };
const PAGE_SIZE = 30;

/**
 * @param {object} props
 * @param {Entry} props.entry
 * @param {number} props.index
 * @param {number} props.entryCount
 * @param {() => Part[]} props.listAttachments
 * @param {import("./MessageFields.js").OnChange} props.onChange
 * @param {(offset: number) => void} props.onMove
 * @param {() => void} props.onAddCall
 * @param {() => void} props.onDelete
 */
function EntryRow({ entry, index, entryCount, listAttachments, onChange, onMove, onAddCall, onDelete }) {
  const { message } = entry;
  const role = isEditable(message) ? message.role : "";
  const { attachFiles, targetProps, error } = useAttachmentInput(listAttachments, (parts) =>
    onChange({ ...entry, message: { ...message, content: buildContent([...getParts(message), ...parts]) } }),
  );
  const Fields = role === "assistant" ? AssistantFields : TextFields;
  return html`
    <li class="transcript-entry ${role}" data-index=${index} aria-label="Message ${index + 1}" ...${role === "user" && targetProps}>
      <div class="transcript-head">
        <span class="caption">${ROLE_LABELS[role] ?? "Editable as JSON"}</span>
        ${role === "user" && html`<${AttachButton} label="Attach an image or a PDF to this message" onFiles=${attachFiles} />`}
        ${role === "assistant" && html`<button type="button" class="button quiet small" onClick=${onAddCall}><${Icon} name="plus" />Tool call</button>`}
        <${IconButton} icon="up" label="Move up" data-offset="-1" aria-disabled=${index === 0} onClick=${() => onMove(-1)} />
        <${IconButton} icon="up" label="Move down" data-offset="1" aria-disabled=${index === entryCount - 1} onClick=${() => onMove(1)} />
        <${IconButton} icon="trash" label="Delete the message" onClick=${onDelete} />
      </div>
      ${
        role
          ? html`<${Fields} entry=${entry} label="${ROLE_LABELS[role]} message" attachmentError=${error} onChange=${onChange} />`
          : html`<pre>${clip(Object(message)[UNPARSED] ?? pretty(message), 600)}</pre>`
      }
    </li>`;
}

/**
 * The editor for the messages before the prompt.
 * @param {object} props
 * @param {any} props.value The draft's `messages`.
 * @param {{name: string}[]} props.tools
 * @param {() => Part[]} props.listAttachments
 * @param {(messages: Message[] | undefined, undoDescription?: string) => void} props.onChange
 */
export function Transcript({ value, tools, listAttachments, onChange }) {
  const messages = [value].flat();
  const entries = groupEntries(messages);
  const [visibleCount, setVisibleCount] = useState(PAGE_SIZE);
  const [isJsonOpen, setJsonOpen] = useState(false);
  const root = useRef(/** @type {HTMLElement | null} */ (null));
  const focusSelector = useRef("");
  useLayoutEffect(() => {
    if (!focusSelector.current || !root.current) return;
    const matches = /** @type {HTMLElement[]} */ ([...root.current.querySelectorAll(focusSelector.current)]);
    matches.at(-1)?.focus();
    focusSelector.current = "";
  });

  /** @type {(entries: Entry[], undoDescription?: string) => void} */
  const setEntries = (next, undoDescription) =>
    onChange(next.length ? flattenEntries(next) : undefined, undoDescription);
  /** @type {(index: number, selector: string) => void} */
  function focusAfterRender(index, selector) {
    focusSelector.current = `[data-index="${index}"] ${selector}`;
    setVisibleCount(Math.max(visibleCount, entries.length - index));
  }
  /** @param {string} role */
  function addMessage(role) {
    focusAfterRender(entries.length, "textarea");
    setEntries([...entries, { message: { role, content: "" }, results: [] }]);
  }
  /** @type {(index: number, offset: number) => void} */
  function moveEntry(index, offset) {
    const target = index + offset;
    if (!entries[target]) return;
    focusAfterRender(target, `[data-offset="${offset}"]`);
    setEntries(entries.with(index, entries[target]).with(target, entries[index]));
  }
  /** @param {number} index */
  function deleteEntry(index) {
    if (entries.length === 1) document.getElementById("prompt")?.focus();
    else focusAfterRender(Math.min(index, entries.length - 2), '[data-offset="1"]');
    setEntries(entries.toSpliced(index, 1), "The message was deleted.");
  }
  /** @param {number} index */
  function addCall(index) {
    const { message, results } = entries[index];
    const id = generateCallId(messages);
    const call = { id, type: "function", function: { name: tools[0]?.name ?? "", arguments: "{}" } };
    focusAfterRender(index, "input[list]");
    setEntries(
      entries.with(index, {
        message: { ...message, tool_calls: [...(message.tool_calls ?? []), call] },
        results: [...results, { role: "tool", tool_call_id: id, content: "" }],
      }),
    );
  }

  const hiddenCount = Math.max(entries.length - visibleCount, 0);
  /** @type {(entry: Entry, offset: number) => unknown} */
  function renderEntry(entry, offset) {
    const index = hiddenCount + offset;
    /** @type {import("./MessageFields.js").OnChange} */
    const changeEntry = (next, undoDescription) => setEntries(entries.with(index, next), undoDescription);
    return html`
      <${EntryRow} key=${index} entry=${entry} index=${index} entryCount=${entries.length} listAttachments=${listAttachments}
        onChange=${changeEntry} onMove=${(/** @type {number} */ step) => moveEntry(index, step)}
        onAddCall=${() => addCall(index)} onDelete=${() => deleteEntry(index)} />`;
  }
  return html`
    <details class="fold transcript" open ref=${root}>
      <summary>${plural(entries.length, "earlier message")}</summary>
      ${
        hiddenCount > 0 &&
        html`<button type="button" class="link small" onClick=${() => setVisibleCount(visibleCount + PAGE_SIZE)}>Show earlier (${hiddenCount} hidden)</button>`
      }
      <ol aria-label="History">${entries.slice(hiddenCount).map(renderEntry)}</ol>
      <datalist id="transcript-tools">${tools.map(({ name }) => html`<option value=${name} />`)}</datalist>
      <div class="row transcript-actions">
        <button type="button" class="button quiet small" onClick=${() => addMessage("user")}><${Icon} name="plus" />User</button>
        <button type="button" class="button quiet small" onClick=${() => addMessage("assistant")}><${Icon} name="plus" />Assistant</button>
        <span class="spacer"></span>
        <button type="button" class="button quiet small" onClick=${() => setJsonOpen(true)}>JSON</button>
        <button type="button" class="button quiet small" onClick=${() => onChange(undefined, "The history was removed.")}>Clear</button>
      </div>
    </details>
    ${isJsonOpen && html`<${HistoryJsonDialog} value=${value} onReplace=${onChange} onClose=${() => setJsonOpen(false)} />`}`;
}
