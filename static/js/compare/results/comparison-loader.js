// Decides when the run page requests the server's comparison.
import { useEffect, useRef, useState } from "../../../vendor/preact.js";
import { api } from "../../api.js";
import { useLoad } from "../../hooks.js";
import { isActive } from "../../lane/verdict.js";

/**
 * @typedef {{status: string, waiting: string[], turns: {id: string, stop: string | null}[]}} Lane
 * @typedef {{id: string, status: string, spec: {models: unknown[]}, lanes: Lane[]}} Run
 */

const COMPARISONS_WHILE_RUNNING = 4;
const MAX_LIVE_ALIGNED_LANES = 100;
const MIN_ALIGNMENT_INTERVAL_MS = 500;
const ALIGNMENT_INTERVAL_MS_PER_TURN = 5;

/** @param {Run} run */
export const hasSeveralTurns = ({ spec, lanes }) =>
  spec.models.length > 1 && lanes.some(({ turns }) => turns.length > 1);

/** @param {Lane} lane */
const getLaneVersion = ({ status, waiting, turns }) =>
  `${status}${waiting.length}${turns.at(-1)?.id}${turns.at(-1)?.stop}`;

/**
 * Returns `{value, error, loading}`. A running conversation is aligned again as turns start and end, with one request
 * at a time and an interval that grows with its size. Any other run is compared as its lanes end.
 * @param {Run | null} run
 */
export function useComparison(run) {
  const lanes = run?.lanes ?? [];
  const isDone = run?.status === "done";
  const isLive = run !== null && !isDone && lanes.length <= MAX_LIVE_ALIGNED_LANES && hasSeveralTurns(run);
  const endedShare = lanes.filter((lane) => !isActive(lane)).length / (lanes.length || 1);
  const latestVersion = useRef("");
  latestVersion.current = isDone || isLive ? lanes.map(getLaneVersion).join() : "";
  const [liveVersion, setLiveVersion] = useState("");

  const runningVersion = isLive ? `live ${liveVersion}` : Math.floor(endedShare * COMPARISONS_WHILE_RUNNING);
  const version = isDone ? latestVersion.current : runningVersion;
  const comparison = useLoad(
    (/** @type {AbortSignal} */ signal) => version && api.get(`/api/runs/${run?.id}/comparison`, { signal }),
    [version],
    { delay: 30 },
  );

  const isOutdated = isLive && !comparison.loading && liveVersion !== latestVersion.current;
  useEffect(() => {
    if (!isOutdated) return;
    const turnCount = lanes.reduce((sum, { turns }) => sum + turns.length, 0);
    const interval = Math.max(MIN_ALIGNMENT_INTERVAL_MS, turnCount * ALIGNMENT_INTERVAL_MS_PER_TURN);
    const timer = setTimeout(() => setLiveVersion(latestVersion.current), interval);
    return () => clearTimeout(timer);
  }, [isOutdated]);
  return comparison;
}
