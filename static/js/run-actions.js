// Sends an action that makes provider requests: after its estimate is confirmed, and at most once.
import { api } from "./api.js";
import { useIdempotencyKey } from "./idempotency.js";
import { confirmLargeRun } from "./large-run.js";

/** @typedef {{lane?: string, call?: string, turn?: string, models?: unknown[], prompt?: string}} ActionBody */

/**
 * Return a function that posts to an endpoint which responds with a run, and resolves to that run.
 * @returns {(path: string, body?: object) => Promise<object>}
 */
export function useIdempotentPost() {
  const idempotency = useIdempotencyKey();
  return async (path, body) => {
    const response = await api.post(path, body, { idempotencyKey: idempotency.key });
    // A replayed response has only `id` and `url`.
    const run = response.spec ? response : await api.get(`/api/runs/${response.id}`);
    idempotency.renew();
    return run;
  };
}

/**
 * Return a function that posts `action` on `runId`. It resolves to the run, or to null if the user cancels.
 * @param {string} runId
 * @returns {(action: string, body?: ActionBody) => Promise<object | null>}
 */
export function useConfirmedAction(runId) {
  const post = useIdempotentPost();
  return async (action, body) => {
    const { lane, call, turn, models, prompt } = body ?? {};
    const estimate = await api.post(`/api/runs/${runId}/estimate`, { action, lane, call, turn, models, prompt });
    return (await confirmLargeRun(estimate)) ? post(`/api/runs/${runId}/${action}`, body) : null;
  };
}
