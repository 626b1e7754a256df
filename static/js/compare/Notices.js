import { html } from "../../vendor/preact.js";
import { Some } from "../lane/Turn.js";
import { Icon } from "../ui.js";

const LEVELS = {
  refusal: { word: "rejection", tone: "bad", icon: "x" },
  change: { word: "changed", tone: "warn", icon: "warning" },
  advice: { word: "note", tone: "", icon: "info" },
};
const ORDER = Object.keys(LEVELS);
const FIRST_OF_A_KIND = 3;

const withCode = (message) => message.split(/`([^`]+)`/).map((part, at) => (at % 2 ? html`<code>${part}</code>` : part));

function Notice({ notice: { message, pointer, names }, tools, onReveal }) {
  const tool = tools?.[pointer.match(/^\/tools\/(\d+)/)?.[1]];
  return html`
    <div>
      <p dir="auto">${withCode(message)}</p>
      <p class="row small muted">
        ${tool && html`<b dir="auto">${tool.name}</b>`}
        ${tool && onReveal
          ? html`<button type="button" class="link" onClick=${() => onReveal(pointer)}><code>${pointer}</code></button>`
          : pointer && html`<code>${pointer}</code>`}
        ${names && html`<span dir="auto">${names.join(", ")}</span>`}
      </p>
    </div>`;
}

/** By kind, gravest first. A notice may have the `names` of the models that it is about. */
export function Notices({ notices, ...rest }) {
  const sorted = notices.toSorted((a, b) => ORDER.indexOf(a.level) - ORDER.indexOf(b.level));
  const kinds = Map.groupBy(sorted, ({ level, code }) => `${level} ${code}`);
  function kind([key, alike]) {
    const { word, tone, icon } = LEVELS[alike[0].level];
    return html`
      <div class="notice" key=${key}>
        <div class="row">
          <span class="badge ${tone}"><${Icon} name=${icon} />${word}</span><code class="muted">${alike[0].code}</code>
        </div>
        <div class="stack tight">
          <${Some} items=${alike} first=${FIRST_OF_A_KIND}>${(notice) => html`<${Notice} notice=${notice} ...${rest} />`}<//>
        </div>
      </div>`;
  }
  return html`<div class="notices">${[...kinds].map(kind)}</div>`;
}
