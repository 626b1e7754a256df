import { html, useRef, useState } from "../../vendor/preact.js";
import { count, plural } from "../format.js";
import { stringify } from "../json.js";
import { Icon } from "../ui.js";
import { ArgumentReader, pointerOf } from "./ArgumentReader.js";
import { LongText } from "./LongText.js";

const FIRST_ROWS = 40;
const FIRST_CHARACTERS = 280;
const MAX_PROBLEMS = 20;
const MAX_INDENT = 8;

const isLeaf = (row) => row.kind !== "object" && row.kind !== "array";
const valueAt = (root, path) =>
  path.reduce((value, key) => (value != null && Object.hasOwn(value, key) ? value[key] : undefined), root);

/** Whether the row still says what the call holds, now that the server has read and repaired it. */
function stillHolds(reader, row, settled) {
  const value = valueAt(settled, row.path);
  if (!isLeaf(row)) return typeof value === "object" && Array.isArray(value) === (row.kind === "array");
  const { text, cut } = reader.show(row, FIRST_CHARACTERS);
  if (row.kind === "string") return typeof value === "string" && (cut ? value.startsWith(text) : value === text);
  if (row.kind === "number") return ["number", "bigint"].includes(typeof value) && Number(value) === Number(text);
  return String(value ?? null) === text && typeof value !== "string";
}

/** Reads what the model wrote, or the arguments themselves where they had to be repaired. */
function useReader(call, maxRows) {
  const kept = useRef({}).current;
  const text = call.arguments_text ?? "";
  const live = call.valid === null;
  if (!kept.written || (!live && kept.text !== text)) kept.written = new ArgumentReader();
  kept.text = text;
  const written = kept.written.read(text, maxRows);
  if (live || call.arguments == null) return written;
  const faithful =
    (written.whole || written.more) && written.rows.every((row) => stillHolds(written, row, call.arguments));
  if (faithful) return written;
  if (kept.settled !== call.arguments) {
    Object.assign(kept, { settled: call.arguments, json: stringify(call.arguments), repaired: new ArgumentReader() });
  }
  return kept.repaired.read(kept.json, maxRows);
}

/** The message about a missing argument names it, so its place is the object that lacks it. */
const placeOf = ({ pointer, rule }) => (rule === "required" ? pointer.replace(/\/[^/]*$/, "") : pointer);

const Problem = ({ problem, place }) => html`
  <p class="problem" dir="auto">
    <${Icon} name="x" />
    <span>${place && html`<code>${place}</code> `}<span>${problem.message}</span></span>
  </p>`;

function Value({ reader, row, live }) {
  const [length, setLength] = useState(FIRST_CHARACTERS);
  if (!isLeaf(row)) {
    const empty = row.kind === "array" ? "[]" : "{}";
    const size = row.kind === "array" ? plural(row.size, "item") : "";
    return html`<span class="value muted">${row.end == null ? "" : row.size ? size : empty}</span>`;
  }
  const shown = reader.show(row, length);
  const size = `${count(shown.length)} characters`;
  return html`
    <span class="value ${row.kind}"><bdi>${shown.text}${shown.cut && "…"}</bdi></span>
    ${shown.cut && (live
      ? html`<span class="note">${size}</span>`
      : html`<button type="button" class="link note" onClick=${() => setLength(length * 8)}>Show more of ${size}</button>`)}`;
}

function Arguments({ call, unfinished, anchor, odd }) {
  const [maxRows, setMaxRows] = useState(FIRST_ROWS);
  const reader = useReader(call, maxRows);
  const live = call.valid === null;
  const unreadable = reader.broken || (!live && !unfinished && call.arguments === null);
  const rows = unreadable ? [] : reader.rows.filter((row) => row.path.length || row.kind !== "object");
  const pointers = rows.map((row) => pointerOf(row.path));
  const problems = unfinished ? [] : (call.problems ?? []);
  return html`
    ${unreadable && html`<${LongText} text=${reader.text} live=${live} tag="pre" class="unread" />`}
    <div class="arguments">
      ${rows.map((row, at) => {
        const pointer = pointers[at];
        const own = problems.filter((problem) => problem.pointer === pointer);
        const differs = odd?.has(pointer);
        const dropped = !live && call.arguments != null && valueAt(call.arguments, row.path) === undefined;
        return html`
          <div class="argument ${own.length ? "invalid" : differs ? "odd" : ""}" id=${anchor && anchor + pointer}
            style="--depth: ${Math.min(Math.max(row.path.length - 1, 0), MAX_INDENT)}">
            <${anchor ? "a" : "span"} class="key" dir="auto" tabindex=${anchor && -1}
              href=${anchor && `#${encodeURI((anchor + pointer).toWellFormed())}`}>${String(row.path.at(-1) ?? "")}<//>
            <${Value} reader=${reader} row=${row} live=${live} />
            ${dropped && html`<span class="note">read as absent</span>`}
            ${differs && !own.length && html`<span class="note warn"><${Icon} name="differ" /> differs</span>`}
            ${own.map((problem) => html`<${Problem} problem=${problem} />`)}
          </div>`;
      })}
      ${!rows.length && !unreadable && !live && !unfinished && html`<p class="note">No arguments</p>`}
      ${reader.more && !unreadable && (live
        ? html`<p class="note">${count(reader.text.length)} characters so far</p>`
        : html`<button type="button" class="link note" onClick=${() => setMaxRows(maxRows * 3)}>Show more arguments</button>`)}
      ${problems
        .filter((problem) => !pointers.includes(problem.pointer))
        .slice(0, MAX_PROBLEMS)
        .map((problem) => html`<${Problem} problem=${problem} place=${placeOf(problem)} />`)}
    </div>`;
}

function State({ call, unfinished }) {
  if (unfinished) return html`<span class="call-state warn"><${Icon} name="warning" /> unfinished</span>`;
  if (call.valid === null) return html`<span class="spinner muted" role="img" aria-label="Arriving"></span>`;
  if (call.kind === "approval") return html`<span class="call-state muted">asks approval</span>`;
  return call.valid
    ? html`<span class="call-state good"><${Icon} name="check" /> valid</span>`
    : html`<span class="call-state bad"><${Icon} name="x" /> invalid</span>`;
}

/**
 * `odd` has the pointers at which this call departs from the other columns. In a turn that was
 * `cutShort`, arguments that do not parse are no mistake of the model's.
 */
export function Call({ call, cutShort, anchor, odd, children }) {
  const unfinished = cutShort && call.arguments === null;
  return html`
    <div class="call ${call.valid === false && !unfinished ? "invalid" : ""}" id=${anchor}>
      <div class="call-head">
        <span class="call-name" dir="auto">${call.name}</span>
        <${State} call=${call} unfinished=${unfinished} />
      </div>
      <${Arguments} call=${call} unfinished=${unfinished} anchor=${anchor} odd=${odd} />
      ${children}
    </div>`;
}
