// The compare page's two ways into a blind vote.
import { html } from "../../vendor/preact.js";
import { api } from "../api.js";
import { useAction } from "../hooks.js";
import { useIdempotencyKey } from "../idempotency.js";
import { confirmLargeRun } from "../large-run.js";

function OpensQueue({ request, children, ...rest }) {
  const [open, { busy, error }] = useAction(async () => {
    const queue = await request();
    if (queue) location.assign(queue.url);
  });
  return html`
    <button type="button" ...${rest} disabled=${busy || rest.disabled} onClick=${open}>${children}</button>
    ${error && html`<span class="error-text" role="alert">${error.message}</span>`}`;
}

export function RunBlind({ spec }) {
  const idempotency = useIdempotencyKey();
  const startRun = async () =>
    (await confirmLargeRun(await api.post("/api/estimate", spec))) && api.post("/api/queues", spec, { idempotencyKey: idempotency.key });
  return html`
    <${OpensQueue} class="button" disabled=${!spec} request=${startRun}
      title="Hide the names until you have voted on the differences">Run blind<//>`;
}

export const VoteOnDifferences = ({ run }) => html`
  <${OpensQueue} class="button small" disabled=${run.status !== "done"}
    request=${() => api.post(`/api/runs/${run.id}/queue`)}
    title="Vote on each pair that differs, or let guests do so">Vote on differences<//>`;
