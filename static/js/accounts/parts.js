// What the Account, Team and Providers pages have in common.
import { html, useState } from "../../vendor/preact.js";
import { api } from "../api.js";
import { useAction, useLoad } from "../hooks.js";
import { CopyButton, Dialog, ErrorAlert } from "../ui.js";

export const day = (date) =>
  new Date(date.length > 10 ? date : `${date}T12:00`).toLocaleDateString("en-US", { dateStyle: "medium" });

/** What `GET path` answers, and a function that asks again. */
export function useResource(path) {
  const [version, setVersion] = useState(0);
  const { value, error, loading } = useLoad(() => api.get(path), [version]);
  return { value, error, loading, reload: () => setVersion((last) => last + 1) };
}

/** A modal form. `onSubmit` gets its fields by name; if it is refused, what was typed stays. */
export function FormDialog({ title, action, danger, onSubmit, onClose, children }) {
  const [submit, { busy, error }] = useAction(onSubmit);
  function send(event) {
    event.preventDefault();
    submit(Object.fromEntries(new FormData(event.target)));
  }
  return html`
    <${Dialog} title=${title} onClose=${onClose}>
      <form class="stack" autocomplete="off" onSubmit=${send}>
        ${children}
        <${ErrorAlert} error=${error} />
        <div class="row end">
          <button type="button" class="button" onClick=${onClose}>Cancel</button>
          <button class="button ${danger ? "danger" : "primary"}" disabled=${busy}>${action}</button>
        </div>
      </form>
    <//>`;
}

/** A button that asks first, and then sends `DELETE path`. */
export function DeleteButton({ label, name, path, onDone, children }) {
  const [asking, setAsking] = useState(false);
  async function remove() {
    await api.delete(path);
    setAsking(false);
    onDone();
  }
  return html`
    <button type="button" class="button small danger" aria-label="${label} ${name}"
      onClick=${() => setAsking(true)}>${label}</button>
    ${asking && html`
      <${FormDialog} title="${label} ${name}?" action=${label} danger onSubmit=${remove}
        onClose=${() => setAsking(false)}><p>${children}</p><//>`}`;
}

/** A secret that the server does not keep, and so cannot show again. */
export const ShownOnce = ({ title, secret, onClose, children }) => html`
  <${Dialog} title=${title} onClose=${onClose}>
    <p>${children}</p>
    <div class="row secret">
      <input class="mono" readonly autofocus aria-label=${title} value=${secret}
        onFocus=${(event) => event.target.select()} />
      <${CopyButton} text=${secret} class="button primary" />
    </div>
    <p class="hint">Copy it now. It is not shown again.</p>
  <//>`;

/** One line of a list: what it is on the left, what can be done with it on the right. */
export const Entry = ({ title, detail, actions, children }) => html`
  <li class="entry">
    <div class="entry-head">
      <div class="entry-text">
        <h3 class="row" dir="auto">${title}</h3>
        ${detail && html`<p class="muted small">${detail}</p>`}
      </div>
      <div class="row">${actions}</div>
    </div>
    ${children}
  </li>`;

export const Section = ({ title, action, empty, children }) => html`
  <section class="card flush" aria-label=${title}>
    <div class="card-header"><h2>${title}</h2><span class="spacer"></span>${action}</div>
    ${children.length ? html`<ul class="entries">${children}</ul>` : html`<p class="entry muted">${empty}</p>`}
  </section>`;
