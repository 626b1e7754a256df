// The parts of a battle that every voter sees: the question, the two answers and the ballot.
import { html, useLayoutEffect, useRef } from "../../vendor/preact.js";
import { plural } from "../format.js";
import { useKeys } from "../hooks.js";
import { stringify } from "../json.js";
import { getGridStyle, useConversationView } from "../lane/conversation-view.js";
import { Lane } from "../lane/Lane.js";
import { LongText } from "../lane/LongText.js";
import { RowHeadings } from "../lane/RowHeadings.js";
import { Some } from "../lane/Turn.js";
import { ErrorAlert, Fold, Icon } from "../ui.js";
import { preventRepeatedActivation, useInputLock } from "./input-lock.js";

export const CHOICES = [
  { winner: "a", key: "1", label: "A is better" },
  { winner: "b", key: "2", label: "B is better" },
  { winner: "tie", key: "t", label: "Tie" },
  { winner: "both_bad", key: "b", label: "Both are bad" },
];
const FIRST_TOOLS = 5;
const SPEAKERS = { user: "Prompt", assistant: "Earlier answer", tool: "Earlier result" };

const Said = ({ who, text }) => html`
  <div><span class="caption">${who}</span><${LongText} text=${text} limit=${1200} /></div>`;

const Tool = ({ tool }) => html`
  <${Fold} summary=${html`<span dir="auto"><code>${tool.name}</code> ${tool.description?.slice(0, 200)}</span>`}>
    <${LongText} text=${stringify(tool.parameters ?? {}, 2)} tag="pre" class="" />
  <//>`;

export function Question({ battle: { question, task, kind, simulated } }) {
  const { system, messages, tools } = question;
  const said = ({ role, text }) => html`<${Said} who=${SPEAKERS[role]} text=${text} />`;
  return html`
    <section class="card stack question" aria-label="The question">
      ${(task || simulated) && html`
        <div class="row">
          ${task && html`<h2>${task.title}</h2><span class="badge">${kind}</span>`}
          ${simulated && html`<span class="badge warn">Simulated: never rated</span>`}
        </div>`}
      ${system && html`<${Said} who="System" text=${system} />`}
      ${messages.length > 1 && html`
        <${Fold} summary=${plural(messages.length - 1, "earlier message")}>
          <div class="stack">${messages.slice(0, -1).map(said)}</div>
        <//>`}
      <div class="asked" tabindex="0" role="group" aria-label="The prompt">${said(messages.at(-1))}</div>
      ${tools.length > 0 && html`
        <div class=${tools.length > FIRST_TOOLS ? "many" : ""}>
          <span class="caption">${plural(tools.length, "tool")}</span>
          <${Some} items=${tools} first=${FIRST_TOOLS}>${(tool) => html`<${Tool} tool=${tool} />`}<//>
        </div>`}
      ${task && html`<p class="look-for" dir="auto"><b>A good answer:</b> ${task.look_for}</p>`}
    </section>`;
}

const WAITING = { status: "running", verdict: { label: "running", tone: "accent" }, turns: [] };
const asLane = ({ turns, verdict }) => ({ status: "done", verdict, turns: turns.map((turn) => ({ ...turn, stop: "end" })) });
const unmatched = (call) =>
  call.unmatched && html`<p class="note warn unmatched"><${Icon} name="differ" /> Only this side made this call</p>`;

/** `head(side)` adds to a side's heading once there is something to reveal. */
export function Answers({ battle: { id, answers, conversation, winner }, head }) {
  const view = useConversationView(conversation);
  return html`
    <h2 class="visually-hidden">The answers</h2>
    <div class="lanes sides ${view ? "aligned" : ""}" style=${view && getGridStyle(conversation, 2)}
      tabindex=${view && 0} role=${view && "group"} aria-label=${view && "Conversations"}>
      ${view && html`<${RowHeadings} view=${view} />`}
      ${["a", "b"].map((side, column) => html`
        <${Lane} key=${id + side} title=${side.toUpperCase()} lane=${answers ? { ...asLane(answers[side]), id: side, column } : WAITING}
          data-side=${side} data-won=${winner === side || undefined} head=${head?.(side)} view=${view}
          odd=${(call) => new Set(call.differs)} afterCall=${unmatched} />`)}
    </div>`;
}

/** The bar that stays at the foot of the window. It takes the focus whenever `step` changes. */
export function Bar({ step, label, error, children }) {
  const element = useRef();
  const isLocked = useInputLock(step);
  useLayoutEffect(() => {
    (element.current.querySelector("[data-first]") ?? element.current).focus({ preventScroll: true });
  }, [step]);
  return html`
    <div class="bar" role="group" aria-label=${label} tabindex="-1" ref=${element} data-locked=${isLocked || undefined}
      onKeyDown=${(event) => preventRepeatedActivation(event, isLocked)}>
      <${ErrorAlert} error=${error} />${children}
    </div>`;
}

/** Handlers for `useKeys` that a held key does not repeat, and that Caps Lock does not stop. */
export const pressedOnce = (handlers) =>
  Object.fromEntries(
    Object.entries(handlers).flatMap(([key, handler]) =>
      [key, key.toUpperCase()].map((each) => [each, (event) => event.repeat || handler()])),
  );

export const voteKeys = (onVote) =>
  pressedOnce(Object.fromEntries(CHOICES.map(({ key, winner }) => [key, () => onVote(winner)])));

export const Ballot = ({ step, error, onVote }) => html`
  <${Bar} step=${step} label="Your vote" error=${error}>
    ${CHOICES.map(({ winner, key, label }) => html`
      <button type="button" class="button large ${winner.length === 1 ? "primary" : ""}"
        aria-keyshortcuts=${key} onClick=${() => onVote(winner)}>${label} <kbd aria-hidden="true">${key}</kbd></button>`)}
  <//>`;

/** One pair of a queue, with how far the voter has come. */
export function QueuedPair({ queue: { battle, voted, total }, error, onVote }) {
  const firstBattleId = useRef(battle.id).current;
  const isLocked = useInputLock(battle.id) && battle.id !== firstBattleId;
  const vote = (winner) => isLocked || onVote(battle.id, winner);
  useKeys(voteKeys(vote));
  useLayoutEffect(() => void window.scrollTo(0, 0), [battle.id]);
  return html`
    <div class="row place">
      <b role="status">Pair ${voted + 1} of ${total}</b>
      <progress value=${voted} max=${total} aria-label="Pairs voted on"></progress>
    </div>
    <${Question} key=${battle.id} battle=${battle} />
    <${Answers} battle=${battle} />
    <${Ballot} step=${battle.id} error=${error} onVote=${vote} />`;
}

export const StillRunning = ({ children }) => html`
  <div class="card empty" role="status">
    <span class="spinner"></span>
    <h2>The models are answering</h2>
    <p>The pairs appear when all have ended, so that speed gives nobody away.</p>
    ${children}
  </div>`;
