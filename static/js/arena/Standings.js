import { html } from "../../vendor/preact.js";
import { count, dollars, percent, plural, seconds } from "../format.js";
import { Fold } from "../ui.js";

const TICK_STEPS = [1, 2, 5, 10, 20, 50, 100, 200, 500, 1000];
const known = (value, format) => (value == null ? html`<span class="muted" title="Not measured">–</span>` : format(value));

/** An axis that holds every interval. `at(rating)` is a place on it, in percent. */
function axisFor(models) {
  const [low, high] = [Math.min(...models.map((m) => m.low)), Math.max(...models.map((m) => m.high))];
  const step = TICK_STEPS.find((each) => (high - low) / each <= 5) ?? 2000;
  const ticks = [];
  for (let tick = Math.ceil(low / step) * step; tick <= high; tick += step) ticks.push(tick);
  return { ticks, at: (rating) => ((rating - low) / (high - low)) * 100 };
}

const Interval = ({ model: { low, high, rating }, axis: { at, ticks } }) => html`
  <div class="plot" role="img" aria-label="From ${Math.round(low)} to ${Math.round(high)}"
    title="${Math.round(low)} to ${Math.round(high)}">
    ${ticks.map((tick) => html`<i class="tick" style="left: ${at(tick)}%"></i>`)}
    <i class="span" style="left: ${at(low)}%; width: ${at(high) - at(low)}%"></i>
    <i class="point" style="left: ${at(rating)}%"></i>
  </div>`;

function Group({ models, matrix, title }) {
  const axis = axisFor(models);
  const shared = (rank) => models.filter((each) => each.rank === rank).length > 1;
  return html`
    <section class="card flush">
      ${title && html`<div class="card-header"><h2>${title}</h2></div>`}
      <div class="table-wrap" tabindex="0" role="region" aria-label=${title ?? "Ratings"}>
        <table class="table standings">
          <thead>
            <tr>
              <th class="number">Rank</th><th>Model</th><th class="number">Rating</th>
              <th class="interval">
                <span class="visually-hidden">95% interval</span>
                <div class="plot" aria-hidden="true">${axis.ticks.map((tick) => html`<span style="left: ${axis.at(tick)}%">${tick}</span>`)}</div>
              </th>
              <th class="number">Votes</th><th class="number">Valid calls</th>
              <th class="number">Median latency</th><th class="number">Median cost</th>
            </tr>
          </thead>
          <tbody>
            ${models.map((model) => html`
              <tr key=${model.model} class=${model.provisional ? "provisional" : ""}>
                <td class="number">${shared(model.rank) && html`<span class="muted" title="Shared">=</span>`}${model.rank}</td>
                <th scope="row"><bdi>${model.model}</bdi> ${model.provisional && html`<span class="badge warn">provisional</span>`}</th>
                <td class="number"><b>${Math.round(model.rating)}</b> <span class="muted small">±${Math.round(model.high - model.rating)}</span></td>
                <td class="interval"><${Interval} model=${model} axis=${axis} /></td>
                <td class="number" title="${count(model.wins)} won, ${count(model.ties)} tied, ${count(model.losses)} lost">${count(model.votes)}</td>
                <td class="number">${known(model.valid_rate, percent)}</td>
                <td class="number">${known(model.median_delay, seconds)}</td>
                <td class="number">${known(model.median_cost, dollars)}</td>
              </tr>`)}
          </tbody>
        </table>
      </div>
      <${WinRates} matrix=${matrix} group=${title} of=${models.length} />
    </section>`;
}

export function Standings({ board: { models, matrices } }) {
  const groups = [...Map.groupBy(models, (model) => model.group)].sort(([a], [b]) => a - b);
  const apart = groups.length > 1;
  return html`
    ${apart && html`
      <p class="alert warning">These ${groups.length} groups have never met, so a rating means something only within its group.</p>`}
    ${groups.map(([group, members]) => html`
      <${Group} key=${group} models=${members} matrix=${matrices[group - 1]} title=${apart ? `Group ${group}` : null} />`)}
    <p class="hint">
      Bars are 95% intervals. A model's rank is one more than the number of models that are clearly above it.
      It is provisional until it has 30 votes. A lead of 100 points means winning 64% of the time.
    </p>`;
}

function Cell({ rate, votes, row, column }) {
  if (rate == null) return html`<td class="muted">${row === column ? "" : "–"}</td>`;
  const tone = `--tone: var(${rate < 0.5 ? "--warn" : "--accent"}); --strength: ${Math.abs(rate - 0.5) * 70}%`;
  return html`<td class="met" style=${tone} title="${row} against ${column}: ${plural(votes, "vote")}">${percent(rate)}</td>`;
}

const WinRates = ({ matrix: { models, rates, votes }, group, of }) => html`
  <${Fold} class="matrix" summary="Win rates" open>
    <p class="hint">How often the row beat the column, with a tie as half.${of > models.length && ` These are the best ${models.length} models.`}</p>
    <div class="table-wrap" tabindex="0" role="region" aria-label=${group ? `Win rates of ${group}` : "Win rates"}>
      <table class="win-rates">
        <thead><tr><td></td>${models.map((model, at) => html`<th scope="col" title=${model} aria-label=${model}>${at + 1}</th>`)}</tr></thead>
        <tbody>
          ${models.map((row, i) => html`
            <tr>
              <th scope="row" title=${row}><span class="muted">${i + 1}</span> <bdi>${row}</bdi></th>
              ${models.map((column, j) => html`<${Cell} rate=${rates[i][j]} votes=${votes[i][j]} row=${row} column=${column} />`)}
            </tr>`)}
        </tbody>
      </table>
    </div>
  <//>`;
