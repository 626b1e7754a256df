// Pure functions on a draft's history, which is a list of Chat Completions messages.

/**
 * @typedef {{type: string, text?: string, image_url?: {url: string}, file?: {filename?: string, file_data: string}}} Part
 * @typedef {{id: string, type?: string, function?: {name: string, arguments: string}, custom?: {name: string, input: string}}} Call
 * @typedef {{role: string, content?: any, reasoning?: string, tool_calls?: Call[], tool_call_id?: string, is_error?: boolean, parts?: Part[]}} Message
 * @typedef {{message: Message, results: Message[]}} Entry A message with the results of its calls.
 * @typedef {{prompt?: string, messages?: any, attachments?: Part[], steps?: unknown[], simulated_user?: unknown}} Opening
 */

/** @param {Part} part */
export const getAttachmentUrl = (part) => part?.image_url?.url ?? part?.file?.file_data ?? "";

/** @param {Part} part */
export const isAttachment = (part) => typeof getAttachmentUrl(part) === "string" && getAttachmentUrl(part) !== "";

/** @param {Part} part */
export const isText = (part) => part?.type === "text" && typeof part.text === "string";

/** @param {Call} call */
const isEditableCall = (call) =>
  typeof call?.id === "string" && typeof (call.function?.arguments ?? call.custom?.input) === "string";

/**
 * Returns whether the editor has fields for `message`. It shows any other value as JSON.
 * @param {Message} message
 */
export function isEditable(message) {
  const { role, content, tool_calls: calls = [] } = message ?? {};
  if (role === "assistant") return typeof content === "string" && Array.isArray(calls) && calls.every(isEditableCall);
  if (typeof content === "string") return role === "user" || role === "system";
  return role === "user" && Array.isArray(content) && content.every((part) => isText(part) || isAttachment(part));
}

/**
 * @param {Message[]} messages
 * @returns {Entry[]}
 */
export function groupEntries(messages) {
  /** @type {Entry[]} */
  const entries = [];
  for (const message of messages) {
    const previous = entries.at(-1);
    const calls = previous && isEditable(previous.message) ? previous.message.tool_calls : undefined;
    if (message?.role === "tool" && calls?.some((call) => call.id === message.tool_call_id)) {
      previous?.results.push(message);
    } else {
      entries.push({ message, results: [] });
    }
  }
  return entries;
}

/** @param {Entry[]} entries */
export const flattenEntries = (entries) => entries.flatMap(({ message, results }) => [message, ...results]);

/**
 * @param {Message} message
 * @returns {Part[]}
 */
export const getParts = ({ content }) => (typeof content === "string" ? [{ type: "text", text: content }] : content);

/**
 * Returns the content for `parts`. Empty text is omitted beside an attachment, because APIs reject it.
 * @param {Part[]} parts
 */
export function buildContent(parts) {
  const nonEmpty = parts.filter((part) => part.text !== "");
  return nonEmpty.length > 1 || nonEmpty.some(isAttachment) ? nonEmpty : (nonEmpty[0]?.text ?? "");
}

/** @param {Opening} spec */
export function listAttachments({ messages, attachments = [] }) {
  const contents = Array.isArray(messages) ? messages.flatMap((message) => [message?.content, message?.parts]) : [];
  return [...contents.filter(Array.isArray).flat().filter(isAttachment), ...attachments];
}

/**
 * Returns an unused call id that meets every provider's format: nine alphanumeric characters.
 * @param {Message[]} messages
 */
export function generateCallId(messages) {
  const usedIds = new Set(messages.flatMap((message) => message?.tool_calls ?? []).map((call) => call?.id));
  for (let number = 1; ; number++) {
    const id = `call${String(number).padStart(5, "0")}`;
    if (!usedIds.has(id)) return id;
  }
}

/**
 * A spec's `prompt` is text, so a draft's `attachments` are sent in a final user message. The prompt
 * moves into that message, unless `steps` or `simulated_user` defines the conversation's opening.
 * @param {Opening} spec
 * @returns {Opening}
 */
export function mergeAttachments({ attachments, ...spec }) {
  if (!attachments?.length) return spec;
  const { prompt, ...fields } = spec;
  const movesPrompt = prompt && !spec.steps?.length && !spec.simulated_user;
  const content = movesPrompt ? [...attachments, { type: "text", text: prompt }] : attachments;
  return { ...(movesPrompt ? fields : spec), messages: [spec.messages ?? [], { role: "user", content }].flat() };
}

/**
 * The inverse of `mergeAttachments`. Any other final message stays in the history.
 * @param {Opening} spec
 * @returns {Opening}
 */
export function extractAttachments(spec) {
  const { messages, ...fields } = spec;
  const { role, content, ...otherFields } = (Array.isArray(messages) && messages.at(-1)) || {};
  if (role !== "user" || !Array.isArray(content) || Object.keys(otherFields).length) return spec;
  const hasOwnOpening = spec.steps?.length || spec.simulated_user;
  if (spec.prompt && !hasOwnOpening) return spec;
  const prompt = !hasOwnOpening && isText(content.at(-1)) ? content.at(-1).text : undefined;
  const attachments = prompt ? content.slice(0, -1) : content;
  if (!attachments.length || !attachments.every(isAttachment)) return spec;
  return {
    ...fields,
    ...(messages.length > 1 && { messages: messages.slice(0, -1) }),
    ...(prompt && { prompt }),
    attachments,
  };
}

/**
 * Returns `spec` with only the start of each attachment's data. Lint reads only the media type.
 * @param {Opening} spec
 * @returns {Opening}
 */
export function truncateAttachments(spec) {
  /** @param {Part} part */
  function truncatePart(part) {
    const header = isAttachment(part) && getAttachmentUrl(part).match(/^data:[^,]*;base64,/)?.[0];
    if (!header) return part;
    const url = `${header}AAAA`;
    return part.file ? { ...part, file: { ...part.file, file_data: url } } : { ...part, image_url: { url } };
  }
  /** @param {Message} message */
  const truncateMessage = (message) =>
    Array.isArray(message?.content) ? { ...message, content: message.content.map(truncatePart) } : message;
  return {
    ...spec,
    attachments: spec.attachments?.map(truncatePart),
    messages: Array.isArray(spec.messages) ? spec.messages.map(truncateMessage) : spec.messages,
  };
}
