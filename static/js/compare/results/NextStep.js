import { html } from "../../../vendor/preact.js";
import { stringify } from "../../json.js";
import { Icon } from "../../ui.js";
import { ActButton } from "./ActButton.js";

const PROVIDERS = html`<a class="button small" href="/providers">Open Providers</a>`;

// By the kind of error: what to do, and whether that is on the Providers page or in the receipt.
const ADVICE = {
  auth: ["The provider did not accept the key. Replace it, then retry.", "providers"],
  setup: ["Nothing was sent. Set the connection up, then retry.", "providers"],
  not_found: ["Check the model's id against the provider's list.", "providers"],
  connection: ["Check that the server is running and that its base URL is correct.", "providers"],
  bad_request: ["The provider rejected this request. Its message above says what to change.", "request"],
  bad_call: ["The model produced a malformed call; this is not a provider error. Strict schemas or a clearer description may help.", "raw"],
  bad_reply: ["The reply is not in the format that this connection expects. Check its API and base URL.", "raw"],
  rate_limit: ["Wait a moment and retry, or ask for fewer repeats."],
  provider: ["The fault is on the provider's side. Retry in a moment."],
  timeout: ["The request timed out. Retry, shorten the request, lower the reasoning effort, or increase the connection's timeout (up to an hour).", "providers"],
  cut: ["What had arrived is kept above."],
  too_large: ["Set Max tokens under Options, then run again."],
  budget: ["Ask the owner for a larger budget, or add a key of your own.", "providers"],
  tool: ["The failure is in the tool's code or its config, so the model was not judged.", "providers"],
  storage: ["Free some disk space or check the database, then retry."],
  internal: ["This is a fault in Sidecall. The server's log has the details."],
};
const UNFINISHED = {
  interrupted: ["The server stopped before this ended. It is not sent again unless you ask."],
  cancelled: ["This column was stopped."],
};
const CONTEXT_WORDS = /context (length|window|size)|prompt is too long/i;
const OVER_CONTEXT = ["The tools and messages do not fit the model's context. Send fewer, or choose a model with more room.", "request"];
const OVER_OLLAMA_CONTEXT = ["The tools and messages do not fit the context that Ollama gave this model. A larger one, set in the column's raw fields, takes more memory and time.", "request"];
const BYTES_A_TOKEN = 3;
const SMALLEST_GROWN_CONTEXT = 8192;

const ollamaIsFull = (lane) => lane.error?.message === "the input length exceeds the context length";

/** A power of two, since Ollama loads the model again for each new size. */
function moreContext({ toolsText, spec: { raw, system, messages, prompt } }) {
  const tokens = new Blob([toolsText.replace(/\s+/g, " "), stringify({ system, messages, prompt })]).size / BYTES_A_TOKEN;
  const wanted = Math.max(tokens, SMALLEST_GROWN_CONTEXT, 2 * (Number(raw?.options?.num_ctx) || 0));
  return { raw: { ...raw, options: { ...raw?.options, num_ctx: 2 ** Math.ceil(Math.log2(wanted)) } } };
}

const adviceOn = ({ kind, message }) => (kind === "bad_request" && CONTEXT_WORDS.test(message) ? OVER_CONTEXT : ADVICE[kind]);

/** What the user can do about a lane that did not end well. */
export function NextStep({ lane, actions }) {
  // A lent connection takes no raw fields.
  const canGrow = (each) => ollamaIsFull(each) && !actions.isLent(each);
  const [advice, place] = UNFINISHED[lane.status] ?? (canGrow(lane) ? OVER_OLLAMA_CONTEXT : lane.error && adviceOn(lane.error)) ?? [];
  // Lost state has its own actions, and a retry would not restore it.
  if (!advice || (lane.error?.kind === "tool" && lane.session?.lost_reason)) return null;
  return html`
    <p class="muted small">${lane.has_previous_answer ? "Regenerate got no reply, so the previous answer is shown above." : advice}</p>
    <div class="row">
      ${lane.has_previous_answer && html`<${ActButton} onClick=${() => actions.restore(lane)}>Keep the previous answer<//>`}
      ${canGrow(lane)
        ? html`<button type="button" class="button small" onClick=${() => actions.rerun(canGrow, moreContext)}>Run with more context</button>`
        : html`<${ActButton} onClick=${() => actions.act("retry", { lane: lane.id })}><${Icon} name="retry" />Retry<//>`}
      ${place === "providers"
        ? PROVIDERS
        : place && !lane.has_previous_answer && html`
          <button type="button" class="button small" onClick=${() => actions.inspect(lane, place)}>
            See the ${place === "raw" ? "raw reply" : "request"}
          </button>`}
    </div>`;
}
