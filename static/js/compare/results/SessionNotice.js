// A lane's lost tool state with the actions that recover it, the report of a replay, and tracebacks.
import { html } from "../../../vendor/preact.js";
import { clip, plural } from "../../format.js";
import { stringify } from "../../json.js";
import { isActive } from "../../lane/verdict.js";
import { ActButton } from "./ActButton.js";

const MAX_ARGUMENTS_LENGTH = 120;

/**
 * @typedef {{id: string, name: string, arguments: unknown}} Call
 * @typedef {{name: string, original: string, replayed: string}} Difference
 * @typedef {{call_count: number, difference_count: number, differences: Difference[]}} Replay
 * @typedef {{lost_reason: string | null, executed_calls: {turn: string, call: string}[], replay: Replay | null, tracebacks: {text: string}[]}} Session
 * @typedef {{lost_reason: string | null, call_count: number, call_summaries: string[], replays: Replay[]}} SharedSession
 * @typedef {{id: string, status: string, error: {kind: string} | null, session?: Session, shared_session?: SharedSession, turns: {id: string, tool_calls: Call[]}[]}} Lane
 * @typedef {{act: (action: string, body: object) => Promise<void>}} Actions
 */

/** @param {{lane: Lane, session: Session, actions: Actions}} props */
function LostState({ lane, session, actions }) {
  const turnsById = new Map(lane.turns.map((turn) => [turn.id, turn]));
  const calls = session.executed_calls.flatMap(
    ({ turn, call }) => turnsById.get(turn)?.tool_calls.find(({ id }) => id === call) ?? [],
  );
  const target = { lane: lane.id };
  const formatCall = (/** @type {Call} */ call) =>
    `${call.name} ${clip(stringify(call.arguments), MAX_ARGUMENTS_LENGTH)}`;
  return html`
    <div class="alert warning stack tight small lost-state" role="status">
      ${lane.error?.kind !== "state_lost" && html`<p>The state of this lane's tools is gone: ${session.lost_reason}.</p>`}
      ${
        calls.length > 0 &&
        html`
        <details>
          <summary>Replay runs ${plural(calls.length, "call")} again, with any side effects.</summary>
          ${calls.map((call) => html`<p><code dir="auto">${formatCall(call)}</code></p>`)}
        </details>`
      }
      <div class="row">
        <${ActButton} onClick=${() => actions.act("replay", target)}>
          ${calls.length > 0 ? `Replay ${plural(calls.length, "call")}` : "Continue with new state"}
        <//>
        <${ActButton} onClick=${() => actions.act("restart", target)}>Start over from the first message<//>
      </div>
    </div>`;
}

/** @param {{replay: Replay}} props */
function ReplayReport({ replay }) {
  const replayed = `Replayed ${plural(replay.call_count, "call")}`;
  if (!replay.difference_count) return html`<p class="note">${replayed}, with the same results.</p>`;
  return html`
    <div class="alert warning stack tight small">
      <p>${replayed}, with ${plural(replay.difference_count, "different result")}. The state may not be what the model saw.</p>
      ${replay.differences.map(
        ({ name, original, replayed }) => html`
        <p dir="auto"><b>${name}</b> returned <code>${original}</code>, and now <code>${replayed}</code>.</p>`,
      )}
    </div>`;
}

/** @param {{text: string}} props */
export const Traceback = ({ text }) => html`
  <details class="small traceback">
    <summary>Traceback</summary>
    <pre tabindex="0">${text}</pre>
  </details>`;

/** @param {{lane: Lane, session: SharedSession, actions: Actions}} props */
function LostSharedState({ lane, session, actions }) {
  const target = { lane: lane.id };
  const callCount = plural(session.call_count, "call");
  const omittedCount = session.call_count - session.call_summaries.length;
  return html`
    <div class="alert warning stack tight small lost-state" role="status">
      ${lane.error?.kind !== "state_lost" && html`<p>The MCP session that the lanes share is gone: ${session.lost_reason}.</p>`}
      <details>
        <summary>Replay runs ${callCount} again for all lanes, with any side effects.</summary>
        ${session.call_summaries.map((summary) => html`<p><code dir="auto">${summary}</code></p>`)}
        ${omittedCount > 0 && html`<p>And ${omittedCount} more.</p>`}
      </details>
      <div class="row">
        <${ActButton} onClick=${() => actions.act("replay", target)}>Replay ${callCount}<//>
        <${ActButton} onClick=${() => actions.act("restart", target)}>Start all lanes over<//>
      </div>
    </div>`;
}

/** @param {{lane: Lane, comparison?: {lanes_sharing_state: string[]}, actions: Actions}} props */
export function SessionNotice({ lane, comparison, actions }) {
  const shared = lane.shared_session;
  // Both actions apply to a lane's own session first, so only one loss is shown at a time.
  const isSharedLost = shared?.lost_reason && !lane.session?.lost_reason && !isActive(lane);
  return html`
    ${comparison?.lanes_sharing_state.includes(lane.id) && html`<p class="note">Shares an MCP server's state with other lanes.</p>`}
    <${LaneSessionNotice} lane=${lane} actions=${actions} />
    ${shared?.replays.map((replay) => html`<${ReplayReport} replay=${replay} />`)}
    ${isSharedLost && html`<${LostSharedState} lane=${lane} session=${shared} actions=${actions} />`}`;
}

/** @param {{lane: Lane, actions: Actions}} props */
function LaneSessionNotice({ lane, actions }) {
  const { session } = lane;
  if (!session) return null;
  return html`
    ${session.tracebacks.map(({ text }) => html`<${Traceback} text=${text} />`)}
    ${session.replay && html`<${ReplayReport} replay=${session.replay} />`}
    ${session.lost_reason && !isActive(lane) && html`<${LostState} lane=${lane} session=${session} actions=${actions} />`}`;
}
