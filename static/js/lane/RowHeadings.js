// The parts of the side-by-side conversation view that span all columns.
import { html, useMemo } from "../../vendor/preact.js";
import { Icon } from "../ui.js";
import { getGridLine } from "./conversation-view.js";
import { LongText } from "./LongText.js";

/**
 * @typedef {import("./conversation-view.js").ConversationView} ConversationView
 * @typedef {import("./conversation-view.js").CollapsedRange} CollapsedRange
 */

/** @param {{view: ConversationView, range: CollapsedRange}} props */
const RangeToggle = ({ view, range }) => html`
  <details class="fold range-toggle" open=${!view.hiddenRows.has(range.start)}
    onToggle=${(/** @type {{target: HTMLDetailsElement}} */ event) => view.setExpanded(range, event.target.open)}>
    <summary><span dir="auto">${range.summary}</span></summary>
  </details>`;

/** @param {{kind: string, line: number, children: unknown}} props */
const Heading = ({ kind, line, children }) => html`
  <div class="row-heading ${kind}" style="grid-row: ${line}"><div>${children}</div></div>`;

/** @param {import("./conversation-view.js").StateDiff} states */
function describeStates({ pointers, is_truncated: isTruncated, lanes }) {
  if (isTruncated) return `the first ${pointers.length} differences`;
  if (pointers.length) return pointers.length === 1 ? "1 difference" : `${pointers.length} differences`;
  return Object.keys(lanes).length > 1 ? "no differences" : "";
}

/**
 * @param {ConversationView} view
 * @param {string | undefined} prompt
 */
function renderHeadings(view, prompt) {
  const { rows, collapsed, first_divergence: firstDivergence, states } = view.conversation;
  const rangesByStart = new Map(collapsed.map((range) => [range.start, range]));
  const headings = rows.map((row, index) => {
    const line = getGridLine(index) - 1;
    if (index === firstDivergence) {
      return html`
        <${Heading} key="divergence" kind="divergence" line=${line}>
          <${Icon} name="differ" /><b>First divergence</b><bdi>${view.conversation.diverging_labels}</bdi>
        <//>`;
    }
    if (row.kind !== "message") {
      const range = rangesByStart.get(index);
      const isInMessageHeading = hasSharedText(rows[index - 1]);
      return (
        range &&
        !isInMessageHeading &&
        html`<${Heading} key="range-${index}" kind="range" line=${line}><${RangeToggle} view=${view} range=${range} /><//>`
      );
    }
    const text = row.message === 0 ? prompt : row.text;
    const range = hasSharedText(row) && rangesByStart.get(index + 1);
    return html`
      <${Heading} key="message-${row.message}" kind="message" line=${line}>
        <b>${row.title}</b>
        <div class="message-text">${text && html`<${LongText} text=${text} limit=${300} />`}</div>
        ${range && html`<${RangeToggle} view=${view} range=${range} />`}
      <//>`;
  });
  return html`
    ${headings}
    ${
      states &&
      html`
      <${Heading} kind="final-state" line=${getGridLine(rows.length) - 1}>
        <b>Final state</b><span class="muted">${describeStates(states)}</span>
      <//>`
    }`;
}

/**
 * Whether `row` is a user message that is shown once, in its heading, instead of in each column.
 * @param {import("./conversation-view.js").Row} row
 */
export const hasSharedText = (row) => row.kind === "message" && (row.message === 0 || row.text !== null);

/** @param {{view: ConversationView, prompt?: string}} props */
export const RowHeadings = ({ view, prompt }) => useMemo(() => renderHeadings(view, prompt), [view, prompt]);
