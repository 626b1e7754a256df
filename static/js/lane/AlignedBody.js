// One lane's cells in the side-by-side conversation view.
import { html, useMemo } from "../../vendor/preact.js";
import { pretty } from "../json.js";
import { Fold, Icon } from "../ui.js";
import { Call } from "./Call.js";
import { getGridLine } from "./conversation-view.js";
import { LongText } from "./LongText.js";
import { hasSharedText } from "./RowHeadings.js";
import { Input, Result, Turn } from "./Turn.js";
import { isActive } from "./verdict.js";

/**
 * @typedef {import("./conversation-view.js").Cell} Cell
 * @typedef {import("./conversation-view.js").Conversation} Conversation
 * @typedef {{id?: string, stop: string | null, input: {results: object[]}[], tool_calls: object[]}} LaneTurn
 * @typedef {{id: string, status: string, turns: LaneTurn[], state?: unknown}} Lane
 *
 * @typedef {object} LaneProps `anchor`, `odd` and `afterCall` are those of `Lane`.
 * @property {Lane} lane
 * @property {string} [anchor]
 * @property {(call: object, turnIndex: number) => Set<string> | null} [odd]
 * @property {(call: object, turn: LaneTurn) => unknown} [afterCall]
 */

/** @type {Record<string, string>} Differing arguments are marked in the call itself. */
const DIFFERENCE_LABELS = {
  extra: "extra call",
  missing: "no call",
  moved: "called in a different order",
  "other-turn": "called in a different turn",
  ending: "ends differently",
  unreached: "not reached",
};

/** @param {Cell} cell */
const listTurnIndexes = ({ input, turns, call, results }) =>
  [input?.[0], ...turns, call?.[0], ...results.map(([turnIndex]) => turnIndex)].filter((index) => index !== undefined);

/**
 * `turnCount` is the number of the lane's turns that `cell` is valid for.
 * @param {LaneProps & {cell: Cell, turnCount: number}} props
 */
function renderCell({ lane: { turns }, cell, turnCount, anchor, odd, afterCall }) {
  /** @param {number} turnIndex */
  const renderText = (turnIndex) => {
    const turn = turns[turnIndex];
    // Without its calls, a turn that stopped with "end" would be reported as empty.
    const stop = turn.stop === "end" && turn.tool_calls.length ? "tool_calls" : turn.stop;
    return html`<${Turn} turn=${{ ...turn, input: [], tool_calls: [], stop }} anchor=${anchor && `${anchor}-t${turnIndex}`} />`;
  };
  /** @param {number[]} location */
  const renderCall = ([turnIndex, callIndex]) => {
    const turn = turns[turnIndex];
    const call = turn?.tool_calls[callIndex];
    if (turnIndex >= turnCount || !call) return null;
    return html`
      <${Call} call=${call} cutShort=${[null, "error", "length"].includes(turn.stop)}
        anchor=${anchor && `${anchor}-t${turnIndex}-k${callIndex}`} odd=${odd?.(call, turnIndex)}>
        ${afterCall?.(call, turn)}
      <//>`;
  };
  const { input } = cell;
  return html`
    ${input && input[0] < turnCount && html`<${Input} message=${turns[input[0]].input[input[1]]} />`}
    ${cell.turns.filter((turnIndex) => turnIndex < turnCount).map(renderText)}
    ${cell.call && renderCall(cell.call)}
    ${cell.results
      .filter(([turnIndex]) => turnIndex < turnCount)
      .map(([turn, message, result]) => html`<${Result} result=${turns[turn].input[message].results[result]} />`)}`;
}

/**
 * A streamed event replaces only the lane's last turn, so the cells of earlier turns are not rendered again.
 * @param {LaneProps & {cell: Cell, turnCount: number}} props
 */
function CellContent(props) {
  const { lane, cell, turnCount } = props;
  const turns = listTurnIndexes(cell).map((turnIndex) => lane.turns[turnIndex]);
  const lastTurnProps = turns.includes(/** @type {LaneTurn} */ (lane.turns.at(-1))) && props;
  return useMemo(() => renderCell(props), [cell, turnCount, isActive(lane), lastTurnProps, ...turns]);
}

/** @param {{state: unknown}} props */
function StateText({ state }) {
  return html`<${LongText} text=${useMemo(() => pretty(state), [state])} tag="pre" class="" />`;
}

/** @param {{lane: Lane, conversation: Conversation}} props */
function FinalState({ lane, conversation: { rows, states } }) {
  if (!states) return null;
  const firstLine = getGridLine(rows.length);
  const diff = isActive(lane) ? undefined : states.lanes[lane.id];
  const hasHiddenDifference = diff?.differs && !diff.values.some(({ differs }) => differs);
  return html`
    ${diff?.values.map(
      ({ text, differs }, index) => html`
      <div class="state-value ${differs ? "differs" : ""}" style="grid-row: ${firstLine + index}">
        <code class="muted" dir="ltr">${states.pointers[index] || "state"}</code>
        ${differs && html`<${Icon} name="differ" /><span class="visually-hidden">differs</span>`}
        ${text === null ? html`<i>absent</i>` : html`<code><bdi>${text}</bdi></code>`}
      </div>`,
    )}
    <div class="aligned-cell" style="grid-row: ${firstLine + states.pointers.length}">
      ${hasHiddenDifference && html`<p class="note warn"><${Icon} name="differ" /> differs at a later pointer</p>`}
      ${!diff && html`<p class="note">No final state to compare.</p>`}
      ${lane.state != null && html`<${Fold} summary=${diff ? "Whole state" : "State so far"}><${StateText} state=${lane.state} /><//>`}
    </div>`;
}

/**
 * Turns that the server has not aligned yet follow the lane's last cell. `children` is the lane's outcome,
 * which goes there too unless the lane is done: a wait or an error is shown where it occurred.
 * @param {LaneProps & {view: import("./conversation-view.js").ConversationView, children: unknown}} props
 */
export function AlignedBody({ view: { conversation, hiddenRows }, children, ...laneProps }) {
  const { lane, anchor, odd, afterCall } = laneProps;
  const layout = conversation.lanes[lane.id];
  const turnIds = layout?.turn_ids ?? [];
  // Of a turn that was streaming, only the input is aligned.
  const streamingIndex = layout?.is_streaming ? turnIds.length - 1 : turnIds.length;
  const allCells = useMemo(
    () => layout?.cells.map((cell) => ({ ...cell, turns: cell.turns.filter((index) => index < streamingIndex) })) ?? [],
    [layout],
  );
  // Regenerate or a restart may have replaced turns since the alignment.
  const firstReplaced = turnIds.findIndex((id, index) => !lane.turns[index] || (lane.turns[index].id ?? null) !== id);
  const turnCount = firstReplaced < 0 ? turnIds.length : firstReplaced;
  const hasContent = (/** @type {Cell} */ cell) => listTurnIndexes(cell).some((turnIndex) => turnIndex < turnCount);
  const cells = allCells.filter(
    (/** @type {Cell} */ cell) => !hiddenRows.has(cell.row) && (hasContent(cell) || !isActive(lane)),
  );
  const lastCell = cells.findLast(hasContent);
  const isDone = lane.status === "done";

  const firstUnaligned = Math.min(turnCount, streamingIndex);
  const unalignedTurns = lane.turns.slice(firstUnaligned).map((turn, offset) => {
    const index = firstUnaligned + offset;
    return html`
      <${Turn} key=${turn.id ?? index} turn=${index < turnCount ? { ...turn, input: [] } : turn} index=${index}
        live=${isActive(lane) && turn.stop === null}
        anchor=${anchor && `${anchor}-t${index}`} odd=${odd} afterCall=${afterCall} />`;
  });
  const tail = (unalignedTurns.length > 0 || !isDone) && html`${unalignedTurns}${!isDone && children}`;

  /** @param {Cell} cell */
  const renderAlignedCell = (cell) => {
    const row = conversation.rows[cell.row];
    if (hasSharedText(row)) {
      return html`<p key="message-${row.message}" class="visually-hidden">${row.title}</p>`;
    }
    const difference = isActive(lane) ? null : cell.difference;
    const label = difference && DIFFERENCE_LABELS[difference];
    return html`
      <div key=${`${row.kind}-${cell.call ?? cell.input ?? cell.turns[0] ?? `row-${cell.row}`}`}
        class="aligned-cell ${difference ? "differs" : ""}" style="grid-row: ${getGridLine(cell.row)}">
        ${label && html`<p class="note warn difference"><${Icon} name="differ" /> ${label}</p>`}
        <${CellContent} ...${laneProps} cell=${cell} turnCount=${turnCount} />
        ${cell === lastCell && tail}
      </div>`;
  };
  // A message in a heading has no cell to hold the tail, so the tail takes the row below it.
  const lastRow = lastCell && conversation.rows[lastCell.row];
  const tailLine = getGridLine(conversation.rows.length ? (lastCell?.row ?? 0) + 1 : -1);
  return html`
    ${cells.map(renderAlignedCell)}
    ${tail && (!lastRow || hasSharedText(lastRow)) && html`<div class="aligned-cell" style="grid-row: ${tailLine}">${tail}</div>`}
    <${FinalState} lane=${lane} conversation=${conversation} />
    <div class="lane-body">${isDone && children}</div>`;
}
