import { html, useEffect, useMemo, useState } from "../../vendor/preact.js";
import { api } from "../api.js";
import { clip, percent } from "../format.js";
import { useAction, useLoad } from "../hooks.js";
import { useIdempotencyKey } from "../idempotency.js";
import { isObject } from "../json.js";
import { isActive } from "../lane/verdict.js";
import { confirmLargeRun } from "../large-run.js";
import { ErrorAlert, Field, Icon } from "../ui.js";
import { CountInput, costInWords } from "./parts.js";

const POLL_MS = 600;
const MOST_WORDINGS = 3;

/** Each place in a schema that can have a description. */
function* described(schema, pointer = "", names = []) {
  if (!isObject(schema)) return;
  for (const section of ["properties", "$defs"]) {
    for (const [name, inner] of Object.entries(schema[section] ?? {})) {
      const at = `${pointer}/${section}/${name.replaceAll("~", "~0").replaceAll("/", "~1")}`;
      if (isObject(inner)) yield { pointer: at, names: [...names, name], text: inner.description ?? "" };
      yield* described(inner, at, [...names, name]);
    }
  }
  yield* described(schema.items, `${pointer}/items`, names);
}

function placesIn(tools, involved) {
  const relevant = tools.filter(({ name }) => involved.has(name));
  return (relevant.length ? relevant : tools).flatMap((tool) =>
    [{ pointer: "", names: [], text: tool.description ?? "" }, ...described(tool.parameters)].map((place) => ({
      ...place,
      tool: tool.name,
      label: [tool.name, ...place.names].join(" › "),
    })));
}

function Descriptions({ places, suspect, edits, onEdits }) {
  const [label, setLabel] = useState(null);
  const place = places.find((each) => each.label === (label ?? suspect)) ?? places[0];
  if (!place) return null;
  function onInput({ target }) {
    const { [place.label]: old, ...others } = edits;
    onEdits(target.value === place.text ? others : { ...others, [place.label]: { tool: place.tool, pointer: place.pointer, text: target.value } });
  }
  return html`
    <div class="stack tight">
      <${Field} label="Description to edit">
        <select value=${place.label} onChange=${({ target }) => setLabel(target.value)}>
          ${places.map((each) => html`<option value=${each.label}>${each.label}${edits[each.label] ? " (edited)" : ""}</option>`)}
        </select>
      <//>
      <textarea rows="2" dir="auto" aria-label="Description" placeholder="It has no description yet" value=${edits[place.label]?.text ?? place.text} onInput=${onInput}></textarea>
    </div>`;
}

function Setup({ run, lane, path, goals, running, experimentId, onStarted }) {
  const [at, setAt] = useState(0);
  const [attempts, setAttempts] = useState(10);
  const [skip, setSkip] = useState([]);
  const [edits, setEdits] = useState({});
  const { expect, argument } = goals[at];
  const question = useMemo(() => ({ expect, attempts, skip, descriptions: Object.values(edits) }), [expect, attempts, skip, edits]);
  const plan = useLoad((signal) => api.post(`${path}/plan`, question, { signal }), [question], { delay: 250 });
  const idempotency = useIdempotencyKey();
  // The key changes only once the experiment is displayed, so a repeated click starts nothing.
  useEffect(idempotency.renew, [experimentId]);
  const [start, { busy, error }] = useAction(async () => {
    if (!(await confirmLargeRun(plan.value))) return;
    await api.post(path, question, { idempotencyKey: idempotency.key });
    onStarted();
  });
  const involved = new Set([...lane.turns.flatMap((turn) => turn.tool_calls.map(({ name }) => name)), ...goals[at].tools]);
  const toggle = (key) => setSkip(skip.includes(key) ? skip.filter((each) => each !== key) : [...skip, key]);
  return html`
    <div class="stack">
      <${Field} label="Expected calls">
        <select value=${at} onChange=${({ target }) => setAt(target.value)}>
          ${goals.map(({ summary, by }, index) => html`<option value=${index}>${clip(summary, 110)}${by.length ? ` (${clip(by.join(", "), 40)})` : ""}</option>`)}
        </select>
      <//>
      <${Descriptions} places=${placesIn(run.spec.tools, involved)} suspect=${argument?.join(" › ")} edits=${edits} onEdits=${setEdits} />
      <fieldset>
        <legend>Changes to try, one at a time</legend>
        <div class="row changes">
          ${plan.value?.changes.map(({ key, title, reaches }) => html`
            <label class="check ${reaches ? "" : "muted"}" key=${key}>
              <input type="checkbox" disabled=${!reaches} checked=${reaches && !skip.includes(key)} onChange=${() => toggle(key)} />
              ${title}${!reaches && " (sends the same request)"}
            </label>`)}
        </div>
      </fieldset>
      <${ErrorAlert} error=${error ?? plan.error} />
      <div class="row">
        <label class="check">Attempts per change
          <${CountInput} max="100" value=${attempts} onChange=${setAttempts} />
        </label>
        <span class="spacer muted" aria-live="polite">${plan.value && costInWords(plan.value)}</span>
        <button type="button" class="button primary" disabled=${busy || running || plan.loading || !plan.value} onClick=${start}><${Icon} name="play" />Find out why</button>
      </div>
    </div>`;
}

/** The descriptions in `tools` that are not the run's own. */
function reworded(run, tools) {
  if (!tools) return [];
  const before = new Map(placesIn(run.spec.tools, new Set()).map(({ tool, pointer, text }) => [tool + pointer, text]));
  return placesIn(tools, new Set()).filter(({ tool, pointer, text }) => before.has(tool + pointer) && before.get(tool + pointer) !== text);
}

function Findings({ run, experiment, onChanged, onApply }) {
  const { id, status, made, planned, verdict, rows } = experiment;
  const [act, { error }] = useAction((verb) => api.post(`/api/suite-results/${id}/${verb}`).then(onChanged));
  const verb = { running: "Stop", stopped: "Resume" }[status];
  return html`
    <div class="stack">
      ${verdict && html`<p class="alert ${rows.some(({ effect }) => effect === "helps") ? "success" : ""}" role="status">${verdict}</p>`}
      ${verb && html`
        <div class="row">
          <progress class="spacer" aria-label="Attempts made" value=${made} max=${planned}></progress>
          <button type="button" class="button small" onClick=${() => act(verb.toLowerCase())}>${verb}</button>
        </div>`}
      <${ErrorAlert} error=${error ?? (experiment.error && { message: experiment.error })} />
      <div class="table-wrap"><table class="table">
        <thead><tr><th>Change</th><th>Passes, with the 95% interval</th><th><span class="visually-hidden">Effect</span></th></tr></thead>
        <tbody>${rows.map((row, index) => html`
          <tr>
            <th scope="row">${row.run ? html`<a href="/runs/${row.run}" target="_blank">${row.title}</a>` : row.title}
              ${reworded(run, row.apply.tools).slice(0, MOST_WORDINGS).map(({ label, text }) => html`<p class="note" dir="auto">${label}: ${clip(text, 200)}</p>`)}
            </th>
            <td>
              ${row.judged > 0 && html`
                <span class="estimate">
                  <b>${row.passed}/${row.judged}</b>
                  <span class="interval" style="--low: ${row.low}; --at: ${row.passed / row.judged}; --high: ${row.high}"></span>
                  <span class="muted small">${percent(row.low)} to ${percent(row.high)}</span>
                </span>`}
              ${row.outage && html`<span class="warn small" dir="auto">Not counted: ${clip(row.outage, 140)}</span>`}
            </td>
            <td class="number">
              ${row.effect && html`<span class="badge ${row.effect === "helps" ? "good" : "bad"}">${row.effect}</span> `}
              ${verdict && index > 0 && row.passed / row.judged > rows[0].passed / rows[0].judged && html`
                <button type="button" class="button small ${row.effect === "helps" ? "primary" : ""}" aria-label="Apply: ${row.title}" onClick=${() => onApply(row.apply)}>Apply</button>`}
            </td>
          </tr>`)}
        </tbody>
      </table></div>
    </div>`;
}

export function Why({ run, lane, onApply }) {
  const path = `/api/runs/${run.id}/lanes/${lane.id}/why`;
  const [asked, setAsked] = useState(0);
  const askAgain = () => setAsked((count) => count + 1);
  const goals = useLoad((signal) => api.get(`${path}/goals`, { signal }), [path, run.status]);
  const latest = useLoad((signal) => api.get(path, { signal }), [path, asked]);
  const experiment = latest.value?.experiment;
  const running = experiment?.status === "running";
  useEffect(() => {
    const timer = !latest.loading && (running || latest.error) && setTimeout(askAgain, POLL_MS);
    return () => clearTimeout(timer);
  }, [latest.loading, latest.value, latest.error]);

  if (isActive(lane)) return html`<p class="muted">This appears when the column has ended.</p>`;
  if (!goals.value) return html`<${ErrorAlert} error=${goals.error} />`;
  return html`
    <div class="why">
      <${Setup} key=${run.status} run=${run} lane=${lane} path=${path} goals=${goals.value.goals} running=${running} experimentId=${experiment?.id} onStarted=${askAgain} />
      ${experiment ? html`<${Findings} run=${run} experiment=${experiment} onChanged=${askAgain} onApply=${onApply} />` : html`
        <p class="muted">
          Sidecall asks ${lane.label} again as it is, and then with one change at a time. It names a cause only when the
          counts rule out chance, and you can apply that change with one click.
        </p>`}
    </div>`;
}
