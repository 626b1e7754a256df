import { html, useRef, useState } from "../../../vendor/preact.js";
import { clip } from "../../format.js";
import { Icon, IconButton } from "../../ui.js";
import { isMissing } from "./attachment-store.js";
import { getAttachmentUrl } from "./messages.js";

/** @typedef {import("./messages.js").Part} Part */

const MEDIA_TYPES = ["image/png", "image/jpeg", "image/webp", "image/gif", "application/pdf"];
// In base64, this leaves room for the rest of the spec within the server's 8 MiB request limit.
const MAX_TOTAL_BYTES = 5_000_000;
const MAX_ATTACHMENT_COUNT = 20;

/** @param {number} bytes */
const formatSize = (bytes) => (bytes < 1e6 ? `${Math.ceil(bytes / 1e3)} kB` : `${Math.ceil(bytes / 1e5) / 10} MB`);

/** @param {string} url */
const getDataSize = (url) => (url.startsWith("data:") ? Math.floor((url.length - url.indexOf(",") - 1) * 0.75) : 0);

/**
 * @param {File} file
 * @returns {Promise<Part>}
 */
function readAttachment(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onerror = () => reject(new Error(`“${file.name}” cannot be read: ${reader.error?.message}`));
    reader.onload = () => {
      const url = String(reader.result);
      resolve(
        file.type.startsWith("image/")
          ? { type: "image_url", image_url: { url } }
          : { type: "file", file: { filename: file.name, file_data: url } },
      );
    };
    reader.readAsDataURL(file);
  });
}

/**
 * Throws if one of `files` is unsupported, or if they exceed a limit together with `existing`.
 * @param {File[]} files
 * @param {Part[]} existing
 */
function validateFiles(files, existing) {
  for (const { name, type, size } of files) {
    if (!MEDIA_TYPES.includes(type)) throw new Error(`“${name}” is not a PNG, JPEG, WebP, GIF or PDF file.`);
    if (!size) throw new Error(`“${name}” is empty.`);
  }
  const sizes = [...files.map((file) => file.size), ...existing.map((part) => getDataSize(getAttachmentUrl(part)))];
  if (sizes.length > MAX_ATTACHMENT_COUNT) {
    throw new Error(`${sizes.length} attachments exceed the limit of ${MAX_ATTACHMENT_COUNT}.`);
  }
  const totalBytes = sizes.reduce((sum, size) => sum + size);
  if (totalBytes > MAX_TOTAL_BYTES) {
    throw new Error(
      `The attachments would total ${formatSize(totalBytes)}. The limit is ${formatSize(MAX_TOTAL_BYTES)}.`,
    );
  }
}

/**
 * Returns `attachFiles`, its error, and the props that make an element a paste and drop target.
 * @param {() => Part[]} listExisting Lists all attachments of the draft.
 * @param {(parts: Part[]) => void} onAttach
 */
export function useAttachmentInput(listExisting, onAttach) {
  const [error, setError] = useState("");
  // Reading is asynchronous, and the draft can change meanwhile.
  const latestOnAttach = useRef(onAttach);
  latestOnAttach.current = onAttach;

  /** @param {File[]} files */
  async function attachFiles(files) {
    if (!files.length) return;
    try {
      validateFiles(files, listExisting());
      const parts = await Promise.all(files.map(readAttachment));
      latestOnAttach.current(parts);
      setError("");
    } catch (cause) {
      setError(`${/** @type {Error} */ (cause).message} Nothing was attached.`);
    }
  }

  /**
   * @param {Event} event
   * @param {DataTransfer | null} transfer
   */
  function receiveFiles(event, transfer) {
    if (!transfer?.files.length) return;
    event.preventDefault();
    event.stopPropagation();
    attachFiles([...transfer.files]);
  }

  const targetProps = {
    // Office applications copy an image of the selection together with its text.
    onPaste: (/** @type {ClipboardEvent} */ event) =>
      (event.clipboardData?.types.includes("text/html") && event.clipboardData.getData("text/plain")) ||
      receiveFiles(event, event.clipboardData),
    onDrop: (/** @type {DragEvent} */ event) => receiveFiles(event, event.dataTransfer),
    onDragOver: (/** @type {DragEvent} */ event) => {
      if (event.dataTransfer?.types.includes("Files")) event.preventDefault();
    },
  };
  return { attachFiles, targetProps, error };
}

/** @param {{label: string, onFiles: (files: File[]) => void}} props */
export function AttachButton({ label, onFiles }) {
  const input = useRef(/** @type {HTMLInputElement | null} */ (null));
  function submitFiles() {
    if (!input.current?.files) return;
    onFiles([...input.current.files]);
    input.current.value = "";
  }
  return html`
    <${IconButton} icon="image" label=${label} onClick=${() => input.current?.click()} />
    <input ref=${input} type="file" hidden multiple accept=${MEDIA_TYPES.join()} onChange=${submitFiles} />`;
}

/**
 * Shows an attachment. A remote URL is shown as text, and is never fetched.
 * @param {{part: Part, onRemove: () => void}} props
 */
function Attachment({ part, onRemove }) {
  const url = getAttachmentUrl(part);
  const name = part.file ? (part.file.filename ?? "File") : "Image";
  const detail = url.startsWith("data:") ? formatSize(getDataSize(url)) : clip(url, 200);
  return html`
    <li class="attachment">
      ${url.startsWith("data:image/") ? html`<img src=${url} alt="Attached image" />` : html`<${Icon} name=${part.file ? "receipt" : "image"} />`}
      <span dir="auto">
        ${clip(name, 80)}${" "}
        ${isMissing(url) ? html`<span class="error-text">is no longer stored. Attach it again.</span>` : html`<span class="muted">${detail}</span>`}
      </span>
      <${IconButton} icon="x" label="Remove ${name}" onClick=${onRemove} />
    </li>`;
}

/** @param {{parts?: Part[], error?: string, onRemove: (part: Part) => void}} props */
export const AttachmentList = ({ parts = [], error, onRemove }) => html`
  ${
    parts.length > 0 &&
    html`
    <ul class="attachments" aria-label="Attachments">
      ${parts.map((part) => html`<${Attachment} part=${part} onRemove=${() => onRemove(part)} />`)}
    </ul>`
  }
  ${error && html`<p class="error-text" role="alert" dir="auto">${error}</p>`}`;
