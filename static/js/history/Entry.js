import { html, useState } from "../../vendor/preact.js";
import { api } from "../api.js";
import { count, listed } from "../format.js";
import { useAction } from "../hooks.js";
import { useConfirmedAction } from "../run-actions.js";
import { Dialog, ErrorAlert, Field, Icon, IconButton } from "../ui.js";
import { ConfirmDelete } from "./Confirm.js";
import { When } from "./When.js";

export const OUTCOMES = {
  ok: { word: "OK", tone: "good", icon: "check" },
  invalid: { word: "Invalid or fixed call", tone: "bad", icon: "x" },
  missed: { word: "Not as expected", tone: "bad", icon: "differ" },
  error: { word: "Failed request", tone: "warn", icon: "warning" },
  cancelled: { word: "Stopped", tone: "", icon: "stop" },
};
const RUNNING = { word: "Running", tone: "accent", icon: "clock" };

function Rename({ run, onChanged, onClose }) {
  const [save, { busy, error }] = useAction(async (event) => {
    event.preventDefault();
    await api.patch(`/api/history/${run.id}`, { title: event.target.elements.title.value.trim() });
    onChanged();
    onClose();
  });
  return html`
    <${Dialog} title="Rename this run" onClose=${onClose}>
      <form class="stack" onSubmit=${save}>
        <${Field} label="Title">
          <input name="title" defaultValue=${run.title} required pattern=".*\\S.*" maxlength="300" autofocus dir="auto" />
        <//>
        <${ErrorAlert} error=${error} />
        <div class="row end"><button class="button primary" disabled=${busy}>Save</button></div>
      </form>
    <//>`;
}

export function Entry({ run, chosen, grouped, onChoose, onChanged, onDeleted }) {
  const [dialog, setDialog] = useState(null);
  const [act, { busy, error }] = useAction((action) => action());
  const path = `/api/history/${run.id}`;
  const pin = () => api.patch(path, { pinned: !run.pinned }).then(onChanged);
  const sendAction = useConfirmedAction(run.id);
  const [isNavigating, setIsNavigating] = useState(false);
  async function again() {
    const newRun = await sendAction("again");
    if (!newRun) return;
    setIsNavigating(true);
    addEventListener("pageshow", () => setIsNavigating(false), { once: true });
    location.assign(`/runs/${newRun.id}`);
  }
  const { word, tone, icon } = OUTCOMES[run.outcome] ?? RUNNING;
  const close = () => setDialog(null);
  return html`
    <li class="entry">
      <input type="checkbox" aria-label="Choose ${run.title}" checked=${chosen} onChange=${onChoose} />
      <div class="entry-text">
        <a class="truncate" href=${run.url} dir="auto">${run.title}</a>
        <span class="muted small truncate">
          ${run.message_count > 1 && `${count(run.message_count)} messages · `}${listed(run.models, run.model_count)}${run.models.some((model) => model.startsWith("demo/")) && " (demo is simulated)"}
          ${run.tool_count > 0 && html` · <span class="mono">${listed(run.tools, run.tool_count)}</span>`}
        </span>
        ${error && html`<span class="error-text" role="alert">${error.message}</span>`}
      </div>
      ${grouped && run.conversation && html`
        <a class="small" href="/history?kind=capture&conversation=${run.conversation}">All its requests</a>`}
      ${run.kind === "capture" && html`
        <a class="button small" href="/?from=${run.id}">Compare</a>
        <a class="button small" href="${run.url}#save-as-test">Save as test</a>`}
      <span class="badge ${tone}"><${Icon} name=${icon} />${word}</span>
      <${When} time=${run.created} />
      <div class="entry-actions">
        <${IconButton} icon="pin" label=${run.pinned ? "Unpin" : "Pin"} aria-pressed=${run.pinned} onClick=${() => act(pin)} />
        <${IconButton} icon="edit" label="Rename" onClick=${() => setDialog("rename")} />
        <${IconButton} icon="retry" label="Run again" disabled=${busy || isNavigating} onClick=${() => act(again)} />
        <${IconButton} icon="trash" label="Delete" onClick=${() => setDialog("delete")} />
      </div>
      ${dialog === "rename" && html`<${Rename} run=${run} onChanged=${onChanged} onClose=${close} />`}
      ${dialog === "delete" && html`
        <${ConfirmDelete} title="Delete this run?" onClose=${close} onDelete=${() => api.delete(path).then(onDeleted)}>
          “${run.title}” will be gone for good, and its shared links will stop working.
        <//>`}
    </li>`;
}
