import { Component, html } from "../../../vendor/preact.js";
import { plural } from "../../format.js";
import { useAction } from "../../hooks.js";
import { findUnansweredRole } from "../../lane/AuxiliaryResults.js";
import { Lane, Mark } from "../../lane/Lane.js";
import { Input } from "../../lane/Turn.js";
import { isActive } from "../../lane/verdict.js";
import { Icon, IconButton } from "../../ui.js";
import { ActButton } from "./ActButton.js";
import { anchorOf } from "./anchors.js";
import { NextStep } from "./NextStep.js";
import { PendingCall } from "./PendingCall.js";
import { SessionNotice } from "./SessionNotice.js";

const ATTEMPTS_AT_ONCE = 20;

/** `usual` has the ids of the attempts that did what most did, if they did not all agree. */
function Attempts({ lane, attempts, usual, onShow }) {
  const start = lane.repeat - (lane.repeat % ATTEMPTS_AT_ONCE);
  const page = (label, text, target) =>
    target && html`<button type="button" class="attempt" aria-label=${label} onClick=${() => onShow(target)}>${text}</button>`;
  const good = attempts.filter(({ verdict }) => verdict.tone === "good");
  return html`
    <p class="row small muted">
      <span class="spacer">Attempt ${lane.repeat + 1}</span>
      ${good.length} of ${attempts.length} ${attempts.some(({ passed }) => passed != null) ? "passed" : "valid"}
    </p>
    <div class="attempts" role="group" aria-label="Attempts">
      ${page("Earlier attempts", "‹", attempts[start - 1])}
      ${attempts.slice(start, start + ATTEMPTS_AT_ONCE).map((attempt) => {
        const plain = attempt.verdict;
        const odd = usual && plain.tone === "good" && attempt.passed == null && !usual.includes(attempt.id);
        const { label: word, tone, icon } = odd ? { label: `${plain.label}, but differs`, tone: "warn", icon: "differ" } : plain;
        const label = `Attempt ${attempt.repeat + 1}: ${word}`;
        return html`
          <button type="button" class="attempt ${tone}" title=${label} aria-label=${label} aria-pressed=${attempt.id === lane.id}
            onClick=${() => onShow(attempt)}>${icon ? html`<${Mark} icon=${icon} />` : "·"}</button>`;
      })}
      ${page("Later attempts", "›", attempts[start + ATTEMPTS_AT_ONCE])}
    </div>`;
}

function Head({ lane, attempts, usual, settings, stale, actions }) {
  const [regenerate] = useAction(() => actions.act("retry", { lane: lane.id }));
  const disobeyed = lane.notices.find((notice) => notice.code === "disobeyed");
  const notices = (tone, text) => html`
    <button type="button" class="badge ${tone}" onClick=${() => actions.inspect(lane, "notices")}>${text}</button>`;
  return html`
    <div class="lane-tools">
      <div class="row">
        ${lane.simulated ? html`<span class="badge">simulated</span>` : lane.label !== lane.model && html`
          <span class="muted small truncate" title=${lane.model}>
            ${lane.model.endsWith(`/${lane.label}`) ? lane.model.split("/")[0] : lane.model}
          </span>`}
        ${stale && html`<span class="badge warn" title="The inputs have changed since this ran"><${Icon} name="clock" />stale</span>`}
        ${disobeyed ? notices("bad", `ignored ${disobeyed.pointer.split("/")[1]}`) : lane.notices.length > 0 && notices("accent", plural(lane.notices.length, "notice"))}
      </div>
      ${isActive(lane)
        ? html`<${IconButton} icon="stop" label="Stop this column" onClick=${() => actions.cancel(lane)} />`
        : html`
          <${IconButton} icon="retry" label=${findUnansweredRole(lane) ? "Retry" : "Regenerate"} onClick=${() => regenerate()} />
          ${lane.turns.length > 0 && html`<${IconButton} icon="fork" label="Fork" onClick=${() => actions.fork(lane)} />`}`}
      <button type="button" class="button quiet small" title="The request, the raw reply and what was changed"
        onClick=${() => actions.inspect(lane)}>Details</button>
    </div>
    ${settings && html`<p class="note truncate" title=${settings}>${settings}</p>`}
    ${attempts.length > 1 && html`<${Attempts} lane=${lane} attempts=${attempts} usual=${usual} onShow=${actions.showAttempt} />`}`;
}

const Leak = ({ lane, notice, actions }) => html`
  <div class="alert warning stack tight small">
    <p>${notice.message}</p>
    <div class="row">
      <button type="button" class="button small" onClick=${() => actions.rerun((each) => each.id === lane.id, () => ({ text_format: notice.suggestion }))}>
        Read it as ${notice.suggestion}
      </button>
    </div>
  </div>`;

/** The pointers at which a call departs from the reference. */
function oddPointers(comparison, lane, call, turnIndex) {
  if (isActive(lane)) return null;
  const callIndex = lane.turns[turnIndex].tool_calls.indexOf(call);
  return new Set(comparison?.calls[lane.id]?.find((aligned) => aligned.turn === turnIndex && aligned.call === callIndex)?.differs);
}

const standing = (attempts) => attempts.map((attempt) => attempt.verdict.code).join();

export class Column extends Component {
  shouldComponentUpdate({ attempts, ...next }) {
    return Object.keys(next).some((name) => next[name] !== this.props[name]) || standing(attempts) !== this.standing;
  }

  render({ lane, attempts, settings, sources, laneIdsByCall, comparison, stale, chosen, view, actions }) {
    this.standing = standing(attempts);
    const last = lane.turns.at(-1);
    const idle = !isActive(lane);
    const leak = idle && last?.tool_calls.length === 0 && lane.notices.find((notice) => notice.code === "leaked-call");
    const promptCut = lane.notices.find((notice) => notice.code === "prompt-cut");
    const differs = comparison?.behaviours.slice(1).some(({ lanes }) => lanes.includes(lane.id));
    const usual = comparison?.agree === false && !attempts.some(isActive) && comparison.behaviours[0].lanes;
    const failedRole = lane.status === "done" && findUnansweredRole(lane);
    const amiss = lane.status === "done" && !leak && !promptCut && (differs || lane.verdict.tone === "bad");
    return html`
      <${Lane} key=${lane.id} lane=${lane} anchor=${anchorOf(lane)} view=${view} tabindex="-1" data-stale=${stale || undefined} data-chosen=${chosen || undefined}
        head=${html`<${Head} lane=${lane} attempts=${attempts} usual=${usual} settings=${settings} stale=${stale} actions=${actions} />`}
        odd=${(call, turnIndex) => oddPointers(comparison, lane, call, turnIndex)}
        afterCall=${(call, turn) => turn === last && html`<${PendingCall} lane=${lane} call=${call} sources=${sources} laneIdsByCall=${laneIdsByCall} actions=${actions} />`}>
        ${lane.pending_input.map((message) => html`<${Input} message=${message} />`)}
        ${leak && html`<${Leak} lane=${lane} notice=${leak} actions=${actions} />`}
        ${promptCut && html`<p class="alert warning small">${promptCut.message}</p>`}
        ${lane.can_continue && last?.stop !== "paused" && html`<p class="note">Max turns reached. <b>Continue</b>, above, allows more.</p>`}
        ${amiss && html`<button type="button" class="link small" onClick=${() => actions.inspect(lane, "why")}>Why did this happen?</button>`}
        ${failedRole && html`
          <div class="row">
            <${ActButton} onClick=${() => actions.act("retry", { lane: lane.id })}><${Icon} name="retry" />Retry the ${failedRole.label}<//>
          </div>`}
        <${SessionNotice} lane=${lane} comparison=${comparison} actions=${actions} />
        <${NextStep} lane=${lane} actions=${actions} />
      <//>`;
  }
}
