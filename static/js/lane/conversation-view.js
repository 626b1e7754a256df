// The state of the side-by-side conversation view. The server computes the rows: docs/comparison.md.
import { useMemo, useState } from "../../vendor/preact.js";

/**
 * @typedef {{kind: "message" | "call" | "reply", message: number, title: string, text: string | null}} Row
 * @typedef {{row: number, input: number[] | null, turns: number[], call: number[] | null, results: number[][],
 *   difference: string | null}} Cell
 * @typedef {{turn_ids: (string | null)[], is_streaming: boolean, cells: Cell[]}} LaneLayout
 * @typedef {{start: number, end: number, summary: string}} CollapsedRange
 * @typedef {{differs: boolean, values: {text: string | null, differs: boolean}[]}} LaneStateDiff
 * @typedef {{pointers: string[], is_truncated: boolean, lanes: Record<string, LaneStateDiff>}} StateDiff
 * @typedef {{rows: Row[], lanes: Record<string, LaneLayout>, collapsed: CollapsedRange[],
 *   first_divergence: number | null, diverging_labels: string, states: StateDiff | null}} Conversation
 *
 * @typedef {object} ConversationView
 * @property {Conversation} conversation
 * @property {Set<number>} hiddenRows
 * @property {(range: CollapsedRange, isExpanded: boolean) => void} setExpanded
 * @property {(laneId: string, turnIndex: number) => void} expandTurn
 */

/**
 * The grid line of a row's cells. Its heading is on the line before. Line 1 has the column headers,
 * and line 2 the turns of a run that has too many rows. sharing/aligned_lanes.py uses the same lines.
 * @param {number} rowIndex
 */
export const getGridLine = (rowIndex) => 2 * rowIndex + 4;

/**
 * Returns the style of the grid. After the rows come the state's heading, one line for each pointer, the
 * whole state, the outcome and the footer.
 * @param {Conversation} conversation
 * @param {number} columnCount
 */
export const getGridStyle = ({ rows, states }, columnCount) =>
  `--columns: ${columnCount}; --lines: ${getGridLine(rows.length) + (states?.pointers.length ?? 0) + 2}`;

/**
 * Identifies `range` across updates, which insert rows in other messages.
 * @param {Conversation} conversation
 * @param {CollapsedRange} range
 */
function getRangeKey({ rows }, { start }) {
  const { message } = rows[start];
  return `${message}:${start - rows.findIndex((row) => row.message === message)}`;
}

/**
 * @param {Conversation | null | undefined} conversation
 * @returns {ConversationView | null}
 */
export function useConversationView(conversation) {
  const [expandedKeys, setExpandedKeys] = useState(() => new Set());
  return useMemo(() => {
    if (!conversation) return null;
    const hiddenRows = new Set();
    for (const range of conversation.collapsed) {
      if (expandedKeys.has(getRangeKey(conversation, range))) continue;
      for (let rowIndex = range.start; rowIndex < range.end; rowIndex++) hiddenRows.add(rowIndex);
    }
    /** @type {ConversationView["setExpanded"]} */
    const setExpanded = (range, isExpanded) =>
      setExpandedKeys((/** @type {Set<string>} */ keys) => {
        const key = getRangeKey(conversation, range);
        if (keys.has(key) === isExpanded) return keys;
        return new Set(isExpanded ? [...keys, key] : [...keys].filter((other) => other !== key));
      });
    /** @type {ConversationView["expandTurn"]} */
    const expandTurn = (laneId, turnIndex) => {
      for (const { row, turns, call } of conversation.lanes[laneId]?.cells ?? []) {
        if (!turns.includes(turnIndex) && call?.[0] !== turnIndex) continue;
        const range = conversation.collapsed.find(({ start, end }) => start <= row && row < end);
        if (range) setExpanded(range, true);
      }
    };
    return { conversation, hiddenRows, setExpanded, expandTurn };
  }, [conversation, expandedKeys]);
}
