import { Component, html, useState } from "../../../vendor/preact.js";
import { count, percent, plural, seconds } from "../../format.js";
import { Some } from "../../lane/Turn.js";
import { Icon, Tabs } from "../../ui.js";

const CELLS_AT_ONCE = 120;
const MAX_COLUMNS = 24;
const STATES = { absent: "absent", "no-call": "not called", called: "called", "other-turn": "called in a different turn", unparsed: "not JSON" };

function Cell({ cell: { values, others }, repeated }) {
  const value = ({ state, text, count: times, odd, invalid }) => html`
    <div class="cell ${invalid ? "invalid" : odd ? "odd" : ""}">
      ${(invalid || odd) && html`<${Icon} name=${invalid ? "x" : "differ"} /><span class="visually-hidden">${invalid ? "invalid" : "differs"}</span>`}
      ${state === "value" ? html`<code><bdi>${text}</bdi></code>` : html`<i class="muted">${STATES[state]}</i>`}
      ${repeated && html`<span class="muted small">×${times}</span>`}
    </div>`;
  return html`
    <td>
      ${values.length ? values.map(value) : html`<i class="muted cell">no answer</i>`}
      ${others > 0 && html`<span class="muted small cell">and ${count(others)} more</span>`}
    </td>`;
}

function Matrix({ comparison: { columns: all, matrix } }) {
  const columns = all.slice(0, MAX_COLUMNS);
  const [shown, setShown] = useState(Math.ceil(CELLS_AT_ONCE / columns.length));
  const { rows, omitted } = matrix;
  if (!rows.length) return html`<p class="muted">No column made a call.</p>`;
  const severalTurns = rows.some((row) => row.turn > 0);
  const hasFollowUps = rows.some((row) => row.message > 0);
  const severalCalls = new Set(rows.filter((row) => row.call > 0).map((row) => row.tool));
  const getPrefix = ({ message, turn }) => (hasFollowUps ? `message ${message + 1}, ` : severalTurns ? `turn ${turn + 1}, ` : "");
  const place = (row) => `${getPrefix(row)}${row.tool}${severalCalls.has(row.tool) ? ` #${row.call + 1}` : ""}`;
  return html`
    <div class="table-wrap" tabindex="0" role="region" aria-label="Argument matrix">
      <table class="table matrix">
        <thead><tr><th scope="col">Argument</th>${columns.map(({ label }) => html`<th scope="col" dir="auto">${label}</th>`)}</tr></thead>
        <tbody>
          ${rows.slice(0, shown).map((row) => html`
            <tr class=${row.agree ? "agreed" : ""}>
              <th scope="row"><code class="muted"><bdi>${place(row)}</bdi></code> <code dir="ltr">${row.pointer}</code></th>
              ${columns.map((column, at) => html`<${Cell} cell=${row.cells[at]} repeated=${column.attempts > 1} />`)}
            </tr>`)}
        </tbody>
      </table>
    </div>
    ${rows.length > shown
      ? html`<button type="button" class="link small" onClick=${() => setShown(shown * 2)}>Show more rows</button>`
      : omitted > 0 && html`<p class="hint">${plural(omitted, "more row is", "more rows are")} left out.</p>`}
    ${all.length > columns.length && html`<p class="hint">These are the first ${MAX_COLUMNS} of ${count(all.length)} columns.</p>`}`;
}

const Share = ({ label, share: { count: times, of, low, high } }) => html`
  <div class="share">
    <span dir="auto">${label}</span>
    <span class="track" aria-hidden="true">
      <i class="range" style="left: ${low * 100}%; right: ${(1 - high) * 100}%"></i>
      <i class="point" style="left: ${(times / of) * 100}%"></i>
    </span>
    <span class="number"><b>${times} of ${of}</b> <span class="muted">${percent(low)} to ${percent(high)}</span></span>
  </div>`;

function Behaviours({ comparison: { behaviours, columns }, lanes, onShow }) {
  const labels = new Map(columns.map(({ column, label }) => [column, label]));
  const repeated = columns.some(({ attempts }) => attempts > 1);
  function show(behaviour) {
    const ids = new Set(behaviour.lanes);
    lanes.filter((lane) => ids.has(lane.id)).toReversed().forEach(onShow);
    document.querySelector(".finding-bar").scrollIntoView();
  }
  const item = (behaviour) => {
    const doers = behaviour.columns.filter((share) => share.count > 0).slice(0, MAX_COLUMNS);
    return html`
      <div class="behaviour">
        <div class="row">
          <b>${behaviour.count} of ${behaviour.of}</b>
          <span dir="auto">${[...new Set([behaviour.summary, behaviour.departure])].filter(Boolean).join(", and ")}</span>
          ${behaviour.values.map(({ pointer, text }) => html`
            <code><span class="muted" dir="ltr">${pointer}</span> ${text === null ? html`<i>absent</i>` : html`<bdi>${text}</bdi>`}</code>`)}
          ${!behaviour.valid && html`<span class="badge ${behaviour.verdict.tone}"><${Icon} name=${behaviour.verdict.icon} />${behaviour.verdict.label}</span>`}
          <span class="spacer"></span>
          ${repeated && lanes && html`<button type="button" class="link small" onClick=${() => show(behaviour)}>Show in the columns</button>`}
        </div>
        ${repeated
          ? doers.map((share) => html`<${Share} label=${labels.get(share.column)} share=${share} />`)
          : html`<${Share} label=${doers.map(({ column }) => labels.get(column)).join(", ")} share=${behaviour} />`}
      </div>`;
  };
  return html`
    <${Some} items=${behaviours} first=${6}>${item}<//>
    <p class="hint">A bar is the 95% Wilson interval of how often this happens.${!repeated && " Repeats, under Options, narrow it."}</p>`;
}

/** For each column, the attempt that took the median time, with its turns end to end. */
function typicalAttempts(lanes) {
  const timed = lanes
    .filter((lane) => lane.status === "done")
    .map((lane) => ({ lane, turns: lane.turns.filter((turn) => turn.duration != null && !turn.inherited) }))
    .map((each) => ({ ...each, total: each.turns.reduce((sum, turn) => sum + turn.duration, 0) }))
    .filter(({ total }) => total > 0);
  return Object.values(Object.groupBy(timed, ({ lane }) => lane.column))
    .map((attempts) => attempts.sort((a, b) => a.total - b.total)[(attempts.length - 1) >> 1])
    .slice(0, MAX_COLUMNS);
}

function Timeline({ lanes }) {
  const rows = typicalAttempts(lanes ?? []);
  if (!rows.length) return html`<p class="muted">${lanes ? "No column ended its reply." : "This appears when the run has ended."}</p>`;
  const longest = Math.max(...rows.map(({ total }) => total));
  const time = (value) => html`<td class="number">${value == null ? "none" : seconds(value)}</td>`;
  const segment = ({ duration, first_token: token, first_call: call, activities }) => html`
    <span class="segment" style="width: ${(duration / longest) * 100}%" title=${activities.map(({ summary }) => summary).join("\n")}>
      <i class="writing" style="left: ${((token ?? duration) / duration) * 100}%"></i>
      ${call != null && html`<i class="called" style="left: ${(call / duration) * 100}%"></i>`}
    </span>`;
  return html`
    <div class="table-wrap" tabindex="0" role="region" aria-label="Timeline">
      <table class="table timeline">
        <thead>
          <tr><th scope="col">Column</th><td></td>${["First token", "First call", "End"].map((name) => html`<th scope="col" class="number">${name}</th>`)}</tr>
        </thead>
        <tbody>
          ${rows.map(({ lane, turns, total }) => html`
            <tr>
              <th scope="row" dir="auto">${lane.label}</th>
              <td class="bars"><div aria-hidden="true">${turns.map(segment)}</div></td>
              ${[turns[0].first_token, turns[0].first_call, total].map(time)}
            </tr>`)}
        </tbody>
      </table>
    </div>
    <p class="hint">
      The thin line is waiting, the bar is writing, and the diamond is a turn's first call.
      ${lanes.some((lane) => lane.repeat > 0) && " Each column shows its attempt of median length."}
    </p>`;
}

const VIEWS = { matrix: Matrix, behaviours: Behaviours, timeline: Timeline };

export class Differences extends Component {
  shouldComponentUpdate({ comparison, lanes }, state) {
    return comparison !== this.props.comparison || lanes !== this.props.lanes || state.tab !== this.state.tab;
  }

  render(props, { tab = props.comparison.columns.some(({ attempts }) => attempts > 1) ? "behaviours" : "matrix" }) {
    const tabs = { matrix: "Arguments", behaviours: "Behaviours", timeline: "Timeline" };
    return html`
      <section class="card flush differences" aria-label="Differences">
        <${Tabs} label="Differences" tabs=${tabs} chosen=${tab} onChoose=${(next) => this.setState({ tab: next })} />
        <div class="view" role="tabpanel" aria-label=${tabs[tab]}><${VIEWS[tab]} ...${props} /></div>
      </section>`;
  }
}
