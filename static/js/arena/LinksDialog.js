import { html, useEffect, useState } from "../../vendor/preact.js";
import { api } from "../api.js";
import { plural } from "../format.js";
import { useAction, useLoad } from "../hooks.js";
import { CopyButton, Dialog } from "../ui.js";
import { ActionError } from "./ActionError.js";
import { CountedCheckbox } from "./CountedCheckbox.js";

export function LinksDialog({ queue, onClose }) {
  const path = `/api/queues/${queue.id}/links`;
  const [changes, setChanges] = useState(0);
  const listed = useLoad(() => api.get(path), [changes]);
  const [error, setError] = useState(null);
  const reload = () => setChanges((now) => now + 1);
  function onSettled(requestError) {
    setError(requestError);
    reload();
  }
  const [change, { busy }] = useAction((request) => request().then(() => onSettled(null), onSettled));
  useEffect(() => {
    window.addEventListener("focus", reload);
    return () => window.removeEventListener("focus", reload);
  }, []);
  return html`
    <${Dialog} title="Voting links" onClose=${onClose}>
      <p class="muted">
        Anyone who has a link sees this queue's prompts, tools and answers, and can vote once on each pair.
        They never see a model's name, and spend no key.
        ${queue.blind && " Their votes count once the names of this run are shown."}
      </p>
      ${listed.value?.links.map(({ url, source, votes }, index, links) => html`
        <div class="stack tight" key=${source}>
          <div class="row">
            <input class="spacer mono" readonly aria-label="Voting link" value=${url} onFocus=${(event) => event.target.select()} />
            <${CopyButton} text=${url} class="button" />
          </div>
          <div class="row">
            <label class="check spacer">
              <${CountedCheckbox} sourceId=${source} source=${links[index]} onSettled=${onSettled} />
              Count its votes in the ratings (${plural(votes, "vote")} so far)
            </label>
            <button type="button" class="button small danger"
              onClick=${() => change(() => api.delete(`/api/arena/sources/${source}/link`))}>Close the link</button>
          </div>
        </div>`)}
      <${ActionError} error=${error ?? listed.error} />
      <div class="row end">
        <button type="button" class="button primary" disabled=${busy} onClick=${() => change(() => api.post(path))}>Make a link</button>
      </div>
    <//>`;
}
