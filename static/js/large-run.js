// The confirmation that every page shows before it sends many or expensive requests.
import { html, render } from "../vendor/preact.js";
import { useInputLock } from "./arena/input-lock.js";
import { count, dollars, firstFew, plural } from "./format.js";
import { Dialog } from "./ui.js";

const REQUEST_COUNT_THRESHOLD = 20;
const COST_THRESHOLD_USD = 0.5;

/**
 * An estimate as the API returns it.
 * @typedef {object} Estimate
 * @property {number} [lanes] The number of lanes that send a request.
 * @property {number} [attempts] A suite's name for `lanes`.
 * @property {number} [min_requests] The number of requests, if steps make it more than one for each lane.
 * @property {number | null} cost US dollars for one request from each lane and step.
 * @property {number | null} [cost_high] US dollars if each lane takes all its turns.
 * @property {string[]} unpriced Models with no known price.
 * @property {boolean} [simulated] Whether every model is simulated.
 */

/** @param {Estimate} estimate */
const getRequestCount = ({ lanes, attempts, min_requests }) => min_requests ?? attempts ?? lanes ?? 0;

/** @param {Estimate} estimate */
const getHighCost = ({ cost, cost_high }) => cost_high ?? cost ?? 0;

/** @param {Estimate} estimate */
const isCostRange = (estimate) => getHighCost(estimate) > (estimate.cost ?? 0);

/** @param {Estimate} estimate */
function formatCost(estimate) {
  if (isCostRange(estimate)) return `${dollars(estimate.cost ?? 0)} to ${dollars(getHighCost(estimate))}`;
  if (estimate.cost) return `about ${dollars(estimate.cost)}`;
  return estimate.unpriced.length ? "Unknown" : "No charge";
}

/** @param {{estimate: Estimate, onAnswer: (isConfirmed: boolean) => void}} props */
function LargeRunDialog({ estimate, onAnswer }) {
  const requestCount = getRequestCount(estimate);
  // The second half of the double click or key press that opened the dialog is not a confirmation.
  const isLocked = useInputLock("large-run");
  /** @param {KeyboardEvent} event */
  const ignoreHeldKey = (event) => event.repeat && event.key === "Enter" && event.preventDefault();
  const hint = isCostRange(estimate)
    ? "The range goes from one turn each to max turns. Long replies and reasoning add to it."
    : "This counts one turn each. Long replies, reasoning and later turns add to it.";
  return html`
    <${Dialog} title="This is a large run" onClose=${() => onAnswer(false)}>
      <div class="row figures">
        <div class="stat"><b>${count(requestCount)}</b>${requestCount === 1 ? "request" : "requests"}</div>
        <div class="stat"><b>${formatCost(estimate)}</b>estimated cost</div>
      </div>
      ${estimate.unpriced.length > 0 && html`<p>No price is known for ${firstFew(estimate.unpriced)}.</p>`}
      <p class="hint">${hint}</p>
      <div class="row end">
        <button type="button" class="button" onClick=${() => onAnswer(false)}>Cancel</button>
        <button type="button" class="button primary" autofocus aria-disabled=${isLocked}
          onKeyDown=${ignoreHeldKey} onClick=${() => isLocked || onAnswer(true)}>
          Send ${plural(requestCount, "request")}
        </button>
      </div>
    <//>`;
}

/**
 * Resolve to true if the requests may be sent: the estimate is below both thresholds, or the user confirmed it.
 * @param {Estimate} estimate
 * @returns {Promise<boolean>}
 */
export async function confirmLargeRun(estimate) {
  const isLarge = getRequestCount(estimate) >= REQUEST_COUNT_THRESHOLD || getHighCost(estimate) >= COST_THRESHOLD_USD;
  if (estimate.simulated || !isLarge) return true;
  const container = document.body.appendChild(document.createElement("div"));
  const isConfirmed = await new Promise((resolve) => {
    render(html`<${LargeRunDialog} estimate=${estimate} onAnswer=${resolve} />`, container);
  });
  render(null, container);
  container.remove();
  return isConfirmed;
}
