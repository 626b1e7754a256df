// The state of a call whose result has not been sent to the model, and the actions on it.
import { html } from "../../../vendor/preact.js";
import { LongText } from "../../lane/LongText.js";
import { Result } from "../../lane/Turn.js";
import { Icon } from "../../ui.js";
import { ActButton } from "./ActButton.js";
import { findCallSource, findNextOwnCall, getCallKey } from "./call-sources.js";

/**
 * @typedef {{status: "running" | "failed" | "done", result?: object, error?: string}} CallState
 * @typedef {import("./call-sources.js").Lane & {call_states: Record<string, CallState>}} Lane
 * @typedef {import("./call-sources.js").Call & {kind: string}} Call
 * @typedef {{act: (action: string, body: object) => Promise<void>, answer: (lane: Lane, call: Call) => void}} Actions
 */

/** @param {Lane} lane */
export const hasRunningCall = (lane) => Object.values(lane.call_states).some(({ status }) => status === "running");

/**
 * `laneIdsByCall` is the result of `groupLanesByNextCall`.
 * @param {{lane: Lane, call: Call, sources: import("./call-sources.js").CallSource[],
 *   laneIdsByCall: Map<string, string[]> | null, actions: Actions}} props
 */
export function PendingCall({ lane, call, sources, laneIdsByCall, actions }) {
  const state = Object.hasOwn(lane.call_states, call.id) ? lane.call_states[call.id] : undefined;
  if (state?.status === "done") return html`<div class="call-outcome"><${Result} result=${state.result} /></div>`;
  if (!lane.waiting.includes(call.id)) return null;

  const source = findCallSource(sources, call);
  const server = source?.server;
  // With `run_tools`, a lane is running from the moment that it has calls to run.
  const isAutomatic = lane.status === "running" && !hasRunningCall(lane);
  if (state?.status === "running" || (isAutomatic && server && !source.isPerLane)) {
    return html`<p class="row note call-outcome" role="status"><span class="spinner"></span>Running on ${server}</p>`;
  }
  if (isAutomatic || lane.status === "queued") return null;
  if (source?.isPerLane && findNextOwnCall(sources, lane) !== call) {
    return html`<p class="note call-outcome">Waits for the call above.</p>`;
  }

  const target = { lane: lane.id, call: call.id };
  const isRemote = call.kind === "approval";
  const error = state?.error;
  const canApprove = isRemote || (server && !(source.isPerLane && lane.session?.lost_reason));
  const sameCallLaneIds = (source?.isPerLane && laneIdsByCall?.get(getCallKey(call))) || [];
  const otherLaneIds = sameCallLaneIds.filter((id) => id !== lane.id);
  /** @param {string[]} laneIds */
  const approve = (laneIds) => actions.act("approve", { ...target, wait: false, other_lanes: laneIds });
  const sendError = () => actions.act("results", { ...target, error: error ?? "The user denied this call." });
  const sendProblems = () => actions.act("mend", { lane: lane.id });
  const approveLabel = isRemote ? "Approve" : `${error ? "Retry" : "Approve"} on ${server}`;
  return html`
    ${error && html`<div class="call-outcome error-text" role="alert"><${LongText} text=${error} limit=${400} /></div>`}
    <div class="row call-actions">
      ${
        canApprove &&
        html`
        <${ActButton} class="primary" onClick=${() => approve([])}>${approveLabel}<//>
        ${
          otherLaneIds.length > 0 &&
          html`<${ActButton} onClick=${() => approve(otherLaneIds)}>Run ${otherLaneIds.length + 1} times, once in each lane<//>`
        }
        <${ActButton} onClick=${sendError}>${error ? "Send the error" : "Deny"}<//>`
      }
      ${!call.valid && html`<${ActButton} onClick=${sendProblems}>Retry with validation errors<//>`}
      ${
        !isRemote &&
        html`
        <${ActButton} class="quiet" onClick=${() => actions.answer(lane, call)}><${Icon} name="edit" />Type a result<//>`
      }
    </div>`;
}
