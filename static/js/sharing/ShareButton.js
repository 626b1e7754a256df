import { html, useState } from "../../vendor/preact.js";
import { api } from "../api.js";
import { When } from "../history/When.js";
import { useAction, useLoad } from "../hooks.js";
import { CopyButton, Dialog, ErrorAlert, Field, Icon } from "../ui.js";
import { downloadFile } from "./download.js";
import { expiry, RevokeButton } from "./RevokeButton.js";

const EXPIRIES = { "": "Never", 1: "In a day", 7: "In a week", 30: "In 30 days" };
const LOOPBACK = /^https?:\/\/(localhost|127\.[\d.]+|\[::1\])[:/]/;
const ANCHOR = /^c\d+(-r\d+)?/;

/** The element that the compare page's address points at. */
function selected() {
  try {
    const anchor = decodeURIComponent(location.hash.slice(1));
    return ANCHOR.test(anchor) ? anchor : null;
  } catch {
    return null;
  }
}

/** `[anchor, label]` for each place that a link can open on. The first is the default. */
function placesIn({ failure, columns }) {
  const turnsOf = (lane) => Array.from({ length: lane.turn_count > 1 ? lane.turn_count : 0 });
  const places = [
    selected() && [selected(), "What I selected"],
    failure && [failure, "The failure"],
    ["", "The top"],
    ...columns.flatMap((lane) => [
      [lane.id, lane.label],
      ...turnsOf(lane).map((_, at) => [`${lane.id}-t${at}`, `${lane.label}, turn ${at + 1}`]),
    ]),
  ].filter(Boolean);
  return places.filter(([anchor], at) => places.findIndex(([other]) => other === anchor) === at);
}

/** The page shows one attempt for each behaviour, so a link to a repeat has to ask for it. */
function pointedAt(url, anchor) {
  if (!anchor) return url;
  const [lane, repeat] = anchor.match(ANCHOR);
  return `${url}${repeat ? `?attempt=${lane}` : ""}#${encodeURI(anchor.toWellFormed())}`;
}

function Links({ links, anchor, onRevoked }) {
  return links.length > 0 && html`<ul class="stack" style="list-style: none; margin: 0; padding: 0">
    ${links.map((link) => {
      // The anchor comes from the current run, so an earlier snapshot may not contain it.
      const url = link.current ? pointedAt(link.url, anchor) : link.url;
      return html`
        <li class="stack tight" key=${link.id}>
          <div class="row">
            <span class="badge ${link.current ? "good" : "warn"}">${link.current ? "Current" : "Earlier snapshot"}</span>
            <span class="muted small">Created <${When} time=${link.created} /> · ${expiry(link)}</span>
          </div>
          <div class="row">
            <input class="spacer mono" readonly aria-label="Link" value=${url} onFocus=${({ target }) => target.select()} />
            <${CopyButton} text=${url} />
            <${RevokeButton} link=${link} onRevoked=${onRevoked} />
          </div>
        </li>`;
    })}
  </ul>`;
}

function ShareDialog({ run, onClose }) {
  const path = `/api/runs/${run.id}`;
  const [changes, setChanges] = useState(0);
  const [days, setDays] = useState("");
  const [picked, setPicked] = useState(null);
  const [revoked, setRevoked] = useState(false);
  const reload = () => setChanges((count) => count + 1);
  const { value: preview, error } = useLoad((signal) => api.get(`${path}/share?include_run=false`, { signal }), [changes, run.status]);
  const [publish, publishing] = useAction(() => {
    setRevoked(false);
    return api.post(`${path}/share`, { digest: preview.digest, expires_in_days: Number(days) || null }).finally(reload);
  });
  const [exportJson, exporting] = useAction(() => downloadFile(`${path}/export`));
  function onRevoked() {
    setRevoked(true);
    reload();
  }
  const places = preview ? placesIn(preview) : [];
  const anchor = picked ?? places[0]?.[0];
  const frame = "width: 100%; height: 42dvh; border: 1px solid var(--border-strong); border-radius: var(--radius)";
  return html`
    <${Dialog} title="Share this run" wide onClose=${onClose}>
      <p class="muted">
        Anyone with the link sees this snapshot, with no account. Keys, headers, URLs and raw fields
        are left out. What you do later stays private until you share again.
      </p>
      <${ErrorAlert} error=${error ?? publishing.error ?? exporting.error} />
      ${preview && html`
        <iframe key=${preview.digest + anchor} title="What will be public" style=${frame}
          src=${pointedAt(`/runs/${run.id}/preview`, anchor)}></iframe>
        <div class="row" style="align-items: end">
          <${Field} label="Open on">
            <select value=${anchor} onChange=${({ target }) => setPicked(target.value)}>
              ${places.map(([value, label]) => html`<option value=${value}>${label}</option>`)}
            </select>
          <//>
          <${Field} label="Expires">
            <select value=${days} onChange=${({ target }) => setDays(target.value)}>
              ${Object.entries(EXPIRIES).map(([value, label]) => html`<option value=${value}>${label}</option>`)}
            </select>
          <//>
          <button type="button" class="button primary" disabled=${publishing.busy} onClick=${() => publish()}>
            <${Icon} name="link" />Create link
          </button>
          <span class="spacer"></span>
          <div class="row">
            <a class="button" href="${path}/export?format=html" download><${Icon} name="download" />Export HTML</a>
            <button type="button" class="button" disabled=${exporting.busy} onClick=${() => exportJson()}>
              <${Icon} name="download" />Export JSON
            </button>
          </div>
        </div>
        <div class="stack tight" aria-live="polite">
          <${Links} links=${preview.links} anchor=${anchor} onRevoked=${onRevoked} />
          ${revoked && html`<p class="alert success">The link was revoked, and no longer opens.</p>`}
        </div>
        ${preview.links.some(({ url }) => LOOPBACK.test(url)) && html`
          <p class="hint">This URL opens only on this machine. For someone else, export the HTML file.</p>`}`}
    <//>`;
}

export function ShareButton({ run }) {
  const [open, setOpen] = useState(false);
  return html`
    <button type="button" class="button small" onClick=${() => setOpen(true)}><${Icon} name="link" />Share</button>
    ${open && html`<${ShareDialog} run=${run} onClose=${() => setOpen(false)} />`}`;
}
