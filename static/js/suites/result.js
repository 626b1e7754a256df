import { html, render, useState } from "../../vendor/preact.js";
import { api } from "../api.js";
import { useAction } from "../hooks.js";
import { useIdempotencyKey } from "../idempotency.js";
import { pageData } from "../json.js";
import { confirmLargeRun } from "../large-run.js";
import { Dialog, ErrorAlert, Field, Icon, IconButton } from "../ui.js";
import { CostLimitInput, parseCostLimit } from "./CostLimit.js";
import { Command, Programs, RunToolsInput } from "./parts.js";

const POLL_MS = 700;
const result = pageData("page-data");
const path = `/api/suite-results/${result.id}`;

/** Swaps in the rows that have changed. The card needs every case, so the end reloads the page. */
async function follow(revision) {
  try {
    const fresh = document.createElement("template");
    fresh.innerHTML = await api.get(`/suites/results/${result.id}/since/${revision}/${result.rows.join("-")}`);
    const { dataset } = fresh.content.getElementById("progress");
    if (dataset.status !== "running") return location.reload();
    if (dataset.revision !== String(revision)) {
      for (const part of fresh.content.querySelectorAll("[id]")) document.getElementById(part.id)?.replaceWith(part);
    }
    revision = dataset.revision;
  } catch {
    // The server may be starting again, and the next try finds out.
  }
  setTimeout(follow, POLL_MS, revision);
}

function Share({ onClose }) {
  const [url, setUrl] = useState(null);
  const [act, { busy, error }] = useAction(async (share) => {
    const link = share ? await api.post(`${path}/share`) : await api.delete(`${path}/share`);
    result.shared = share;
    setUrl(share ? link.url : null);
  });
  return html`
    <${Dialog} title="Share this result" onClose=${onClose}>
      <p class="muted">
        Anyone with the link sees the card, the heat map, and the prompts and answers of the first 20 failing cases,
        with no account. Keys, headers and URLs are left out. A link is a snapshot: it does not change when you resume.
      </p>
      <${ErrorAlert} error=${error} />
      ${url && html`<${Command} text=${url} />`}
      <div class="row">
        ${!url && html`<button class="button primary" disabled=${busy} onClick=${() => act(true)}><${Icon} name="link" />${result.shared ? "Share the current result" : "Create link"}</button>`}
        ${result.shared && html`<button class="button danger" disabled=${busy} onClick=${() => act(false)}>Revoke all links</button>`}
        <span class="spacer"></span>
        <a class="button small" href="${path}?format=html" download>HTML</a>
        <a class="button small" href=${path} download="result.json">JSON</a>
        <a class="button small" href="${path}?format=junit" download>JUnit</a>
      </div>
    <//>`;
}

function Code({ onClose }) {
  const [column, setColumn] = useState(result.candidate ?? 0);
  return html`
    <${Dialog} title="Code, with the tool loop" wide onClose=${onClose}>
      ${result.choice === null && html`<p class="alert">The decision card recommends no model.</p>`}
      <${Field} label="Model" hint="The request is the one that Sidecall sends for the first case, without streaming.">
        <select value=${column} onChange=${({ target }) => setColumn(target.value)}>
          ${result.labels.map((label, at) => html`<option value=${at}>${label}</option>`)}
        </select>
      <//>
      <${Programs} path="${path}/code?column=${column}" />
    <//>`;
}

function Actions() {
  const [Open, setOpen] = useState(null);
  const [costLimit, setCostLimit] = useState(String(result.max_cost ?? ""));
  const [runTools, setRunTools] = useState(result.run_tools);
  const idempotency = useIdempotencyKey();
  const [stopping, setStopping] = useState(false);
  const [act, { busy, error }] = useAction((action) => action());
  const button = (label, icon, action, style = "") => html`
    <button class="button ${style}" disabled=${busy || stopping} onClick=${() => act(action)}><${Icon} name=${icon} />${label}</button>`;
  async function resume() {
    const body = { max_cost: parseCostLimit(costLimit), run_tools: runTools };
    if (!(await confirmLargeRun(await api.get(`${path}/estimate`)))) return;
    await api.post(`${path}/resume`, body, { idempotencyKey: idempotency.key });
    location.assign(location.pathname);
  }
  const remove = () => confirm("Delete this result, with its runs and links?") && api.delete(path).then(() => location.assign("/suites"));
  if (result.status === "running") {
    const stop = () => api.post(`${path}/stop`).then(() => setStopping(true));
    return html`<${ErrorAlert} error=${error} />${button(stopping ? "Stopping…" : "Stop", "stop", stop)}`;
  }
  return html`
    <${ErrorAlert} error=${error} />
    ${(result.status === "stopped" || result.outages > 0) && html`
      <${CostLimitInput} value=${costLimit} onChange=${setCostLimit} />
      ${result.mcp && html`<${RunToolsInput} value=${runTools} onChange=${setRunTools} />`}`}
    ${result.status === "stopped" ? button("Resume", "play", resume, "primary") : result.outages > 0 && button("Retry provider errors", "retry", resume)}
    ${result.differ && button("Vote on differences", "differ", async () => location.assign((await api.post(`${path}/queue`)).url))}
    ${button("Code", "receipt", () => setOpen(() => Code))}
    ${button("Share", "link", () => setOpen(() => Share))}
    <${IconButton} icon="trash" label="Delete the result" onClick=${() => act(remove)} />
    ${Open && html`<${Open} onClose=${() => setOpen(null)} />`}`;
}

render(html`<${Actions} />`, document.getElementById("app"));
if (result.status === "running") follow(result.revision);
