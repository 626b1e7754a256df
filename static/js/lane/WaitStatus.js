import { html, useEffect, useMemo, useState } from "../../vendor/preact.js";
import { onOwnClock } from "../clock.js";
import { count } from "../format.js";
import { findUnansweredRole } from "./AuxiliaryResults.js";

/**
 * @typedef {object} StreamingTurn
 * @property {string | null} stop
 * @property {string} started
 * @property {string} text
 * @property {string} reasoning
 * @property {unknown[]} tool_calls
 * @property {{code: string, message: string}[]} [notices]
 */

const SLOW_SECONDS = 5;
const VERY_SLOW_SECONDS = 30;

/** @param {number} startTime Milliseconds since the epoch. */
function useElapsedSeconds(startTime) {
  const [now, setNow] = useState(Date.now);
  useEffect(() => {
    const timer = setInterval(() => setNow(Date.now()), 1000);
    return () => clearInterval(timer);
  }, []);
  return Math.round((now - startTime) / 1000);
}

/** @param {{turn?: StreamingTurn, isQueued: boolean, isLocal: boolean}} props */
function FirstOutputWait({ turn, isQueued, isLocal }) {
  const startTime = useMemo(() => (turn ? onOwnClock(turn.started) : Date.now()), [turn?.started]);
  const elapsed = useElapsedSeconds(startTime);
  const retry = turn?.notices?.findLast(({ code }) => code === "retried");
  const isSlow = elapsed >= SLOW_SECONDS;
  return html`
    <div class="skeleton" aria-hidden="true"><i></i><i></i><i></i></div>
    ${retry && html`<p class="alert warning small" role="status" dir="auto">${retry.message}</p>`}
    ${isSlow && html`<p class="note">Still waiting, after ${count(elapsed)} s.</p>`}
    ${
      isSlow &&
      isQueued &&
      html`
      <p class="note">Nothing has been sent yet: the connection is at its concurrency limit, or no worker is free.</p>`
    }
    ${
      isLocal &&
      !retry &&
      elapsed >= VERY_SLOW_SECONDS &&
      html`
      <p class="note">A local server may answer one column at a time, and can take minutes to read a long prompt.</p>`
    }`;
}

/** @param {{turn: StreamingTurn}} props */
function StallNote({ turn }) {
  const lastOutputTime = useMemo(Date.now, [turn]);
  const elapsed = useElapsedSeconds(lastOutputTime);
  return elapsed >= SLOW_SECONDS && html`<p class="note">The provider has sent no output for ${count(elapsed)} s.</p>`;
}

/**
 * States the cause and duration of an active lane's wait.
 * @param {{lane: {status: string, local: boolean, turns: StreamingTurn[]} & import("./AuxiliaryResults.js").AuxiliaryState}} props
 */
export function WaitStatus({ lane }) {
  const role = findUnansweredRole(lane);
  if (role) return html`<p class="note" role="status"><span class="spinner"></span> ${role.activity}</p>`;
  const lastTurn = lane.turns.at(-1);
  const turn = lastTurn?.stop === null ? lastTurn : undefined;
  if (turn && (turn.text || turn.reasoning || turn.tool_calls.length)) return html`<${StallNote} turn=${turn} />`;
  return html`<${FirstOutputWait} turn=${turn} isQueued=${lane.status === "queued"} isLocal=${lane.local} />`;
}
