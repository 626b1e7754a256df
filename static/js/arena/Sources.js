import { html, useRef, useState } from "../../vendor/preact.js";
import { api } from "../api.js";
import { count } from "../format.js";
import { useAction, useLoad } from "../hooks.js";
import { Icon } from "../ui.js";
import { ActionError } from "./ActionError.js";
import { CountedCheckbox } from "./CountedCheckbox.js";

export function ImportButton({ onChange, onOutcome }) {
  const input = useRef();
  const [busy, setBusy] = useState(false);
  async function upload({ target }) {
    const [file] = target.files;
    if (!file) return;
    setBusy(true);
    try {
      onOutcome(await api.post(`/api/arena/sources?${new URLSearchParams({ name: file.name })}`, file));
      onChange();
    } catch (error) {
      const advice = error.status === 413 ? " Use `sidecall arena import` for a larger file." : "";
      onOutcome({ error: new Error(error.message + advice) });
    }
    target.value = "";
    setBusy(false);
  }
  return html`
    <input type="file" accept=".csv,.tsv,.txt,.jsonl" hidden ref=${input} onChange=${upload} />
    <button type="button" class="button" disabled=${busy} onClick=${() => input.current.click()}>
      <${Icon} name="upload" /> Import votes
    </button>`;
}

function Row({ source, change, onSettled }) {
  const path = `/api/arena/sources/${source.id}`;
  const remove = () => confirm(`Remove "${source.name}" and its votes?`) && change(() => api.delete(path));
  return html`
    <tr>
      <th scope="row" dir="auto">${source.queue ? html`<a href="${source.queue}#links">${source.name}</a>` : source.name}</th>
      <td>${source.kind === "imports" ? "Import" : source.open ? "Voting link" : "Closed link"}</td>
      <td class="number">${count(source.votes)}</td>
      <td>
        <label class="check">
          <${CountedCheckbox} sourceId=${source.id} source=${source} label="Count ${source.name}" onSettled=${onSettled} />
          ${source.counted ? "Counted" : "Excluded"}
        </label>
      </td>
      <td class="number">
        ${source.kind === "imports" && html`<button type="button" class="button small danger" onClick=${remove}>Remove</button>`}
        ${source.open && html`
          <button type="button" class="button small" onClick=${() => change(() => api.delete(`${path}/link`))}>Close the link</button>`}
      </td>
    </tr>`;
}

export function Sources({ version, onChange }) {
  const { value, error: loadError } = useLoad((signal) => api.get("/api/arena/sources", { signal }), [version]);
  const [error, setError] = useState(null);
  function onSettled(requestError) {
    setError(requestError);
    onChange();
  }
  const [change] = useAction((request) => request().then(() => onSettled(null), onSettled));
  if (!value?.sources.length) return html`<${ActionError} error=${error ?? loadError} />`;
  return html`
    <${ActionError} error=${error} />
    <section class="card flush">
      <div class="card-header"><h2>Imports and voting links</h2></div>
      <div class="table-wrap">
        <table class="table">
          <thead><tr><th>Name</th><th>What</th><th class="number">Rated votes</th><th>In the ratings</th><td></td></tr></thead>
          <tbody>${value.sources.map((source) => html`<${Row} key=${source.id} source=${source} change=${change} onSettled=${onSettled} />`)}</tbody>
        </table>
      </div>
    </section>`;
}
