import { html, useState } from "../../../vendor/preact.js";
import { api } from "../../api.js";
import { useAction } from "../../hooks.js";
import { parse, pretty, stringify } from "../../json.js";
import { Dialog, ErrorAlert } from "../../ui.js";
import { UNPARSED } from "../draft.js";

/** @typedef {import("./messages.js").Message} Message */

/** @param {string} [text] */
export const looksLikeHistory = (text = "") => /^\s*\[\s*\{.*"role"\s*:/s.test(text);

/**
 * Converts a JSON list of messages in any vendor's format to Chat Completions messages.
 * @param {string} text
 * @returns {Promise<{messages?: Message[], omissions: string}>} `omissions` names the fields that are never sent.
 */
export async function convertHistory(text) {
  const items = text.trim() ? parse(text) : [];
  if (!Array.isArray(items)) throw new Error("Expected a JSON list of messages. Paste a whole request under Tools.");
  if (!items.length) return { omissions: "" };
  const { spec, recognised } = await api.post("/api/tools/read", { text: stringify({ messages: items }) });
  const messages = [
    ...(spec.system ? [{ role: "system", content: spec.system }] : []),
    ...(spec.messages ?? []),
    ...(spec.prompt ? [{ role: "user", content: spec.prompt }] : []),
  ];
  return { messages, omissions: recognised.match(/ Left out: .*/)?.[0] ?? "" };
}

/**
 * @param {object} props
 * @param {any} props.value The draft's `messages`.
 * @param {(messages: Message[] | undefined, description: string) => void} props.onReplace
 * @param {() => void} props.onClose
 */
export function HistoryJsonDialog({ value, onReplace, onClose }) {
  const [initialText] = useState(() => value?.[UNPARSED] ?? (value?.length ? pretty(value) : ""));
  const [text, setText] = useState(initialText);
  const [applyText, { busy, error }] = /** @type {any} */ (
    useAction(async () => {
      const { messages, omissions } = await convertHistory(text);
      onReplace(messages, `The JSON replaced the history.${omissions}`);
      onClose();
    })
  );
  return html`
    <${Dialog} title="History as JSON" wide onClose=${onClose}>
      <label class="field">
        <span>A list of messages, in any vendor's format</span>
        <textarea class="mono" rows="14" spellcheck=${false} value=${text} aria-invalid=${Boolean(error)}
          onInput=${(/** @type {any} */ event) => setText(event.target.value)}></textarea>
      </label>
      <${ErrorAlert} error=${error} />
      <div class="row end">
        <button type="button" class="button" onClick=${onClose}>Cancel</button>
        <button type="button" class="button primary" aria-busy=${busy} onClick=${applyText}>Apply</button>
      </div>
    <//>`;
}

/**
 * Offers to convert a prompt that is a JSON list of messages.
 * @param {{text: string, onConvert: (messages: Message[], description: string) => void}} props
 */
export function HistoryOffer({ text, onConvert }) {
  const [convertPrompt, { error }] = /** @type {any} */ (
    useAction(async () => {
      const { messages = [], omissions } = await convertHistory(text);
      onConvert(messages, `The prompt's messages were added to the history.${omissions}`);
    })
  );
  return html`
    <p class="hint">This looks like a list of messages.${" "}
      <button type="button" class="link" onClick=${convertPrompt}>Use it as the history</button></p>
    <${ErrorAlert} error=${error} />`;
}
