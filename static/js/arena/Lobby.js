import { html, useLayoutEffect, useRef, useState } from "../../vendor/preact.js";
import { api } from "../api.js";
import { plural } from "../format.js";
import { useAction, useLoad } from "../hooks.js";
import { ErrorAlert, Fold, Icon, Tabs } from "../ui.js";
import { ActionError } from "./ActionError.js";
import { PoolDialog } from "./PoolDialog.js";

const TABS = { builtIn: "Built-in tasks", own: "Your own tools" };

export const builtInBattle = (choice, options) => api.post(`/api/arena/battles?${new URLSearchParams(choice)}`, undefined, options);

function BuiltInTasks({ tasks, kind, onKind, disabled, onStart }) {
  const kinds = ["", ...new Set(tasks.map((task) => task.kind))];
  const fitting = tasks.filter((task) => !kind || task.kind === kind);
  const button = useRef();
  useLayoutEffect(() => {
    if (document.activeElement === document.body) button.current.focus();
  }, [disabled]);
  return html`
    <div class="row" role="group" aria-label="Kind of task">
      ${kinds.map((each) => html`
        <button type="button" class="chip" aria-pressed=${each === kind} onClick=${() => onKind(each)}>
          ${each || "any kind"}
        </button>`)}
    </div>
    <div class="row">
      <button type="button" class="button primary large" ref=${button} disabled=${disabled}
        onClick=${() => onStart((options) => builtInBattle({ kind }, options))}><${Icon} name="play" /> Start a battle</button>
      <span class="muted">Vote with <kbd>1</kbd> <kbd>2</kbd> <kbd>t</kbd> or <kbd>b</kbd>, and go on with <kbd>Enter</kbd>.</span>
    </div>
    <${Fold} summary="Or choose one of ${plural(fitting.length, "task")}">
      <div class="grid tasks">
        ${fitting.map((task) => html`
          <button type="button" class="task" disabled=${disabled} onClick=${() => onStart((options) => builtInBattle({ task: task.id }, options))}>
            <b>${task.title}</b><span class="muted small">${task.kind}</span>
          </button>`)}
      </div>
    <//>`;
}

/** The editor is large, so it loads when its tab opens. */
function LateOwnTask(props) {
  const { value } = useLoad(() => import("./OwnTask.js"), []);
  return value && html`<${value.OwnTask} ...${props} />`;
}

const Links = ({ entries }) => html`
  <ul class="entries">
    ${entries.map(({ url, title }) => html`<li class="truncate"><a href=${url} dir="auto">${title}</a></li>`)}
  </ul>`;

function PoolNote({ origin, onChoose }) {
  const button = useRef();
  useLayoutEffect(() => button.current?.focus(), [origin]);
  if (origin === "demo") {
    return html`
      <p class="alert warning">
        You have no provider yet, so simulated models will battle, and the votes will not be rated.${" "}
        <a href="/providers">Add a provider</a> to rank real ones.
      </p>`;
  }
  return origin === "unchosen" && html`
    <div class="alert row">
      <span class="spacer">Choose two or more of your models. Battles draw from them, and use your keys.</span>
      <button type="button" class="button primary" ref=${button} onClick=${onChoose}>Choose models</button>
    </div>`;
}

export function Lobby({ choice, onChoice, busy, refusal, onStart }) {
  const [saves, setSaves] = useState(0);
  const [choosing, setChoosing] = useState(false);
  const { value: lobby, error } = useLoad(() => api.get("/api/arena"), [saves]);
  const [invite, inviting] = useAction(async () => {
    location.assign(`${(await api.post("/api/arena/queue")).url}#links`);
  });
  const disabled = busy || lobby?.pool.origin === "unchosen";
  function onSaved() {
    setChoosing(false);
    setSaves(saves + 1);
  }
  return html`
    <header class="page-header">
      <div><h1>Arena</h1><p>Two models get the same tools and prompt. You pick the better answer, and only then see who wrote it.</p></div>
      ${lobby && html`
        <button type="button" class="button" onClick=${() => setChoosing(true)}>
          <${Icon} name="sliders" /> Pool: ${plural(lobby.pool.size, "model")}
        </button>`}
    </header>
    <${ActionError} error=${error ?? refusal} />
    ${choosing && html`<${PoolDialog} onSaved=${onSaved} onClose=${() => setChoosing(false)} />`}
    ${lobby && html`
      <${PoolNote} origin=${lobby.pool.origin} onChoose=${() => setChoosing(true)} />
      <section class="card stack start">
        <${Tabs} label="What to ask" tabs=${TABS} chosen=${choice.tab} onChoose=${(tab) => onChoice({ ...choice, tab })} />
        ${choice.tab === "own"
          ? html`<${LateOwnTask} kinds=${lobby.kinds} disabled=${disabled} onStart=${onStart} />`
          : html`
            <${BuiltInTasks} tasks=${lobby.tasks} kind=${choice.kind} disabled=${disabled} onStart=${onStart}
              onKind=${(kind) => onChoice({ ...choice, kind })} />`}
      </section>
      <div class="lobby-cards">
        ${lobby.waiting.length > 0 && html`
          <section class="card stack tight"><h2>Waiting for your vote</h2><${Links} entries=${lobby.waiting} /></section>`}
        <section class="card stack tight">
          <h2>Your own disagreements</h2>
          <p class="muted">
            On <a href="/">Compare</a>, <b>Run blind</b> hides the names until you have voted, and${" "}
            <b>Vote on differences</b> queues a saved run with no new request.
          </p>
          <${Links} entries=${lobby.queues} />
        </section>
        <section class="card stack tight">
          <h2>More voters</h2>
          <p class="muted">Guests can vote on the battles that you have played. They need no account, and spend no key.</p>
          <${ErrorAlert} error=${inviting.error} />
          <div><button type="button" class="button" onClick=${invite}><${Icon} name="link" /> Invite guests</button></div>
        </section>
      </div>`}`;
}
