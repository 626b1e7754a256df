// The MCP servers and the environment that execute a run's calls.
import { stringify } from "../../json.js";

/**
 * `isPerLane`: each lane has its own state, and executes its own calls in order.
 * @typedef {{server: string, tools?: string[], isPerLane?: boolean}} CallSource
 * @typedef {{id: string, name: string, arguments: unknown, valid: boolean | null}} Call
 * @typedef {{id: string, status: string, waiting: string[], session?: {lost_reason: string | null}, turns: {tool_calls: Call[]}[]}} Lane
 */

/**
 * @param {{mcp?: CallSource[], environment?: {name: string, tools?: string[]} | null}} spec
 * @param {string[]} isolatedServers
 * @returns {CallSource[]}
 */
export function listCallSources({ mcp = [], environment }, isolatedServers = []) {
  const servers = mcp.map((source) => ({ ...source, isPerLane: isolatedServers.includes(source.server) }));
  return environment ? [...servers, { server: environment.name, tools: environment.tools, isPerLane: true }] : servers;
}

/**
 * @param {CallSource[]} sources
 * @param {Call} call
 */
export const findCallSource = (sources, call) =>
  call.valid ? sources.find(({ tools }) => !tools || tools.includes(call.name)) : undefined;

/**
 * Return the first waiting call that belongs to `lane` alone. Only that one can be approved.
 * @param {CallSource[]} sources
 * @param {Lane} lane
 */
export const findNextOwnCall = (sources, lane) =>
  lane.turns
    .at(-1)
    ?.tool_calls.find((call) => lane.waiting.includes(call.id) && findCallSource(sources, call)?.isPerLane);

/** @param {Call} call */
export const getCallKey = (call) => `${call.name} ${stringify(call.arguments)}`;

/**
 * Return the ids of the idle lanes by the key of their next own call, or null if there are none.
 * @param {CallSource[]} sources
 * @param {Lane[]} lanes
 */
export function groupLanesByNextCall(sources, lanes) {
  /** @type {Map<string, string[]>} */
  const groups = new Map();
  for (const lane of lanes) {
    const isIdle = lane.status === "done" && lane.session && !lane.session.lost_reason;
    const call = isIdle && findNextOwnCall(sources, lane);
    if (!call) continue;
    const key = getCallKey(call);
    const laneIds = groups.get(key) ?? [];
    laneIds.push(lane.id);
    groups.set(key, laneIds);
  }
  return groups.size ? groups : null;
}
