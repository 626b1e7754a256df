import { html, render, useEffect, useLayoutEffect, useState } from "../../vendor/preact.js";
import { api } from "../api.js";
import { useKeys } from "../hooks.js";
import { useIdempotencyKey } from "../idempotency.js";
import { confirmLargeRun } from "../large-run.js";
import { ErrorAlert } from "../ui.js";
import { Answers, Ballot, Bar, CHOICES, pressedOnce, Question, voteKeys } from "./Battle.js";
import { useResource } from "./hooks.js";
import { builtInBattle, Lobby } from "./Lobby.js";
import { Revealed } from "./Reveal.js";

const battleInAddress = () => location.pathname.match(/^\/arena\/battles\/(.+)/)?.[1];

function Onward({ battle, error, onNext, onLeave, children }) {
  return html`
    <${Bar} step=${battle.id} label="What next" error=${error}>
      <div class="outcome" role="status">${children}</div>
      ${battle.drawn && html`
        <button type="button" class="button large primary" data-first onClick=${onNext}
          onKeyDown=${(event) => event.repeat && event.preventDefault()}>
          ${battle.task ? "Next battle" : "Again, with a new draw"} <kbd aria-hidden="true">↵</kbd>
        </button>`}
      ${battle.drawn && !battle.task && html`
        <button type="button" class="button large" onClick=${onLeave}>Edit the prompt <kbd aria-hidden="true">e</kbd></button>`}
      ${battle.run && html`<a class="button large" href=${battle.run}>Open the full run</a>`}
    <//>`;
}

function Battle({ battle, error, act, onNext, onLeave }) {
  const post = (action, body) => api.post(`/api/battles/${battle.id}/${action}`, body);
  const onward = { battle, error, onNext, onLeave };
  const showRun = () => act(async () => {
    const revealed = await post("reveal");
    location.assign(revealed.run);
    return revealed;
  });
  const vote = (winner) => act(() => post("vote", { winner }));
  const onwardKeys = battle.drawn && pressedOnce({ n: onNext, e: onLeave });
  useKeys({ ready: voteKeys(vote), voted: onwardKeys, void: onwardKeys }[battle.status] || {});
  useLayoutEffect(() => void window.scrollTo(0, 0), [battle.id]);
  return html`
    <${Question} key=${battle.id} battle=${battle} />
    ${battle.status === "void"
      ? html`
        <div class="card empty">
          <h2>This battle is void</h2>
          <p>${battle.reason} Nobody wins or loses.</p>
          <button type="button" class="button" onClick=${showRun}>Show the names and what happened</button>
        </div>`
      : html`<${Answers} battle=${battle} head=${battle.sides && ((side) => html`<${Revealed} battle=${battle} side=${side} />`)} />`}
    ${battle.status === "running" && html`
      <${Bar} step=${battle.id} label="Waiting" error=${error}>
        <div class="outcome" role="status">Both answers appear together, so that speed gives nobody away.</div>
        <button type="button" class="button large" onClick=${() => act(() => post("cancel"))}>Stop</button>
      <//>`}
    ${battle.status === "ready" && html`<${Ballot} step=${battle.id} error=${error} onVote=${vote} />`}
    ${battle.status === "void" && html`<${Onward} ...${onward}><b>Void.</b> ${battle.reason}<//>`}
    ${battle.status === "voted" && html`
      <${Onward} ...${onward}>
        <b>${CHOICES.find(({ winner }) => winner === battle.winner).label}.</b>${" "}
        ${battle.models && html`<span class="visually-hidden">A was ${battle.models.a}, and B was ${battle.models.b}. </span>`}
        ${battle.rated ? html`Your vote is on the <a href="/leaderboard">leaderboard</a>.` : `Kept, but not rated. ${battle.unrated}`}
      <//>`}`;
}

function ArenaPage() {
  const [id, setId] = useState(battleInAddress);
  const [choice, setChoice] = useState({ tab: "builtIn", kind: "" });
  const { value: battle, error, busy, act, forget } = useResource(id && `/api/battles/${id}`);

  function followAddress() {
    forget();
    setId(battleInAddress());
  }
  useEffect(() => {
    window.addEventListener("popstate", followAddress);
    return () => window.removeEventListener("popstate", followAddress);
  }, []);

  const idempotency = useIdempotencyKey();
  const start = (request) => act(async () => {
    const response = await request({ idempotencyKey: idempotency.key });
    if (!response) return battle;
    const started = response.status ? response : await api.get(`/api/battles/${response.id}`);
    idempotency.renew();
    history.pushState(null, "", `/arena/battles/${started.id}`);
    setId(started.id);
    return started;
  });
  const rematch = async (options) =>
    (await confirmLargeRun(await api.get(`/api/battles/${id}/estimate`))) && api.post(`/api/battles/${id}/rematch`, undefined, options);
  const next = () => start((options) => (battle.task ? builtInBattle({ kind: choice.kind }, options) : rematch(options)));
  function leave() {
    setChoice({ ...choice, tab: battle.task ? "builtIn" : "own" });
    history.pushState(null, "", "/arena");
    followAddress();
  }

  if (!id) return html`<${Lobby} choice=${choice} onChoice=${setChoice} busy=${busy} refusal=${error} onStart=${start} />`;
  return html`
    <header class="page-header"><h1>Which answer is better?</h1><a href="/arena">Back to the arena</a></header>
    ${battle?.id === id
      ? html`<${Battle} battle=${battle} error=${error} act=${act} onNext=${next} onLeave=${leave} />`
      : html`<${ErrorAlert} error=${error} />`}`;
}

render(html`<${ArenaPage} />`, document.getElementById("app"));
