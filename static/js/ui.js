import { html, useEffect, useLayoutEffect, useRef, useState } from "../vendor/preact.js";

export const Icon = ({ name }) => html`<i class="icon icon-${name}" aria-hidden="true"></i>`;

export const IconButton = ({ icon, label, ...rest }) => html`
  <button type="button" class="button quiet square" title=${label} aria-label=${label} ...${rest}>
    <${Icon} name=${icon} />
  </button>`;

export const ErrorAlert = ({ error }) =>
  error && html`<p class="alert error" role="alert" dir="auto">${error.message}</p>`;

export const Field = ({ label, hint, children }) => html`
  <label class="field">
    <span>${label}</span>${children}${hint && html`<span class="hint">${hint}</span>`}
  </label>`;

/** A modal that is open for as long as it is rendered. */
export function Dialog({ title, wide, onClose, children }) {
  const element = useRef();
  useLayoutEffect(() => {
    const dialog = element.current;
    const opener = document.activeElement;
    dialog.showModal();
    return () => queueMicrotask(() => opener.focus());
  }, []);
  return html`
    <dialog ref=${element} class=${wide ? "wide" : ""} aria-label=${title} onClose=${onClose}>
      <div class="dialog-header">
        <h2>${title}</h2>
        <${IconButton} icon="x" label="Close" onClick=${() => element.current.close()} />
      </div>
      <div class="dialog-body">${children}</div>
    </dialog>`;
}

/** `tabs` maps each tab's key to its label. */
export function Tabs({ label, tabs, chosen, onChoose }) {
  const keys = Object.keys(tabs);
  function onKeyDown(event) {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!step) return;
    const next = (keys.indexOf(chosen) + step + keys.length) % keys.length;
    event.currentTarget.children[next].focus();
    onChoose(keys[next]);
  }
  return html`
    <div class="tabs" role="tablist" aria-label=${label} onKeyDown=${onKeyDown}>
      ${keys.map((key) => html`
        <button type="button" role="tab" aria-selected=${key === chosen}
          tabindex=${key === chosen ? 0 : -1} onClick=${() => onChoose(key)}>${tabs[key]}</button>`)}
    </div>`;
}

/** A `details` whose content is built only while it is open. */
export function Fold({ summary, open: opened = false, children, class: extra = "" }) {
  const [open, setOpen] = useState(opened);
  return html`
    <details class="fold ${extra}" open=${open} onToggle=${(event) => setOpen(event.target.open)}>
      <summary>${summary}</summary>
      ${open && children}
    </details>`;
}

async function copy(text) {
  // Over plain HTTP there is no clipboard API, and the text is offered to copy by hand.
  if (!navigator.clipboard) return window.prompt("Copy this:", text);
  await navigator.clipboard.writeText(text);
}

export function CopyButton({ text, label = "Copy", icon = "copy", class: style = "button small" }) {
  const [copied, setCopied] = useState(false);
  useEffect(() => {
    const timer = copied && setTimeout(() => setCopied(false), 1500);
    return () => clearTimeout(timer);
  }, [copied]);
  return html`
    <button type="button" class=${style} onClick=${() => copy(text).then(() => setCopied(true))}>
      <${Icon} name=${copied ? "check" : icon} />
      <span aria-live="polite">${copied ? "Copied" : label}</span>
    </button>`;
}
