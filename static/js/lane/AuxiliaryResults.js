import { html } from "../../vendor/preact.js";
import { clip, dollars } from "../format.js";
import { Icon } from "../ui.js";

/**
 * @typedef {{model: string, status: string, requests: number, requests_without_cost: number, cost: number}} Usage
 * @typedef {{rubric: string, step_index: number | null, passed: boolean | null, reason: string}} JudgeVerdict
 * @typedef {object} AuxiliaryState
 * @property {Usage & {ended_after_turn: number | null}} [simulated_user]
 * @property {Usage & {verdicts: JudgeVerdict[]}} [judge]
 */

const ROLES = /** @type {const} */ ([
  { key: "simulated_user", label: "simulated user", activity: "The simulated user is writing…" },
  { key: "judge", label: "judge", activity: "The judge is reading the conversation…" },
]);

/**
 * Returns the role whose request is open, has failed or was stopped. A retry repeats only that request.
 * @param {AuxiliaryState} lane
 */
export const findUnansweredRole = (lane) => ROLES.find(({ key }) => lane[key] && lane[key].status !== "idle");

/** @param {Usage} usage */
function formatCost({ cost, requests_without_cost }) {
  if (requests_without_cost) return cost > 0 ? `at least ${dollars(cost)}` : "cost unknown";
  return cost > 0 ? dollars(cost) : "no charge";
}

/** @param {{verdict: JudgeVerdict, model?: string}} props */
function Judgement({ verdict: { passed, step_index, rubric, reason }, model }) {
  const step = step_index === null ? "" : `Step ${step_index + 1}: `;
  return html`
    <div class="judgement">
      <span class="caption">
        <${Icon} name=${passed ? "check" : "x"} /> ${step}Rubric ${passed ? "met" : "not met"}, model-judged by <bdi>${model}</bdi>
      </span>
      <p class="muted" dir="auto">${clip(rubric, 300)}</p>
      <p dir="auto">${reason}</p>
    </div>`;
}

/**
 * The judge's verdicts, and the cost of the judge and the simulated user. Errors are in `lane.failures`.
 * @param {{lane: AuxiliaryState}} props
 */
export function AuxiliaryResults({ lane }) {
  const costs = ROLES.flatMap(({ key, label }) => (lane[key]?.requests ? [`${label}: ${formatCost(lane[key])}`] : []));
  const verdicts = lane.judge?.verdicts.filter(({ passed }) => passed !== null) ?? [];
  return html`
    ${verdicts.map((verdict) => html`<${Judgement} verdict=${verdict} model=${lane.judge?.model} />`)}
    ${lane.simulated_user?.ended_after_turn != null && html`<p class="note">The simulated user ended the conversation.</p>`}
    ${costs.length > 0 && html`<p class="note">Not in this column's cost: ${costs.join(" · ")}</p>`}`;
}
