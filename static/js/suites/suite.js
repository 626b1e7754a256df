import { html, render, useEffect, useMemo, useState } from "../../vendor/preact.js";
import { api } from "../api.js";
import { Editor } from "../Editor.js";
import { plural } from "../format.js";
import { useAction, useKeys, useLoad } from "../hooks.js";
import { useIdempotencyKey } from "../idempotency.js";
import { pageData } from "../json.js";
import { confirmLargeRun } from "../large-run.js";
import { ModelPicker } from "../ModelPicker.js";
import { ErrorAlert, Icon, IconButton } from "../ui.js";
import { CostLimitInput, parseCostLimit } from "./CostLimit.js";
import { CountInput, RunToolsInput, costInWords, formOf } from "./parts.js";

const unixLines = (text) => text.replaceAll("\r\n", "\n");

function SuitePage() {
  const [suite, setSuite] = useState(() => pageData("page-data"));
  const [source, setSource] = useState(unixLines(suite.source));
  const [chosen, setChosen] = useState({}); // for this run only, above what the file says
  const [runTools, setRunTools] = useState(false);
  const [costLimit, setCostLimit] = useState("");
  const idempotency = useIdempotencyKey();
  const path = `/api/suites/${suite.id}`;
  const edited = source !== unixLines(suite.source);
  const { models, repeats } = { ...suite, ...chosen };
  const choices = useLoad((signal) => api.get("/api/models", { signal }), []);
  const estimate = useLoad((signal) => api.post(`${path}/estimate`, chosen, { signal }), [suite.version, chosen], { delay: 200 });

  function take(saved) {
    setSuite(saved);
    setSource(unixLines(saved.source));
  }
  const [act, { busy, error }] = useAction((action) => action());
  const save = async () => edited && setSuite(await api.put(path, { source, version: suite.version }));
  const saveThen = (next) => act(() => save().then(next));
  const run = () => saveThen(async () => {
    const body = { ...chosen, max_cost: parseCostLimit(costLimit) };
    // The displayed estimate can predate the save.
    if (!(await confirmLargeRun(await api.post(`${path}/estimate`, chosen)))) return;
    location.assign((await api.post(`${path}/results?run_tools=${runTools}`, body, { idempotencyKey: idempotency.key })).url);
  });
  function addCases({ target }) {
    const [file] = target.files;
    target.value = "";
    if (file) saveThen(async () => take(await api.post(`${path}/case-files`, formOf({ file }))));
  }
  const remove = () => confirm("Delete this suite? Its results stay.") && act(() => api.delete(path).then(() => location.assign("/suites")));

  useKeys({ "Mod+Enter": run, "Mod+s": () => act(save) });
  useEffect(() => {
    window.onbeforeunload = edited && !busy ? (event) => event.preventDefault() : null;
  }, [edited, busy]);
  const marks = useMemo(() => (error?.line && error.message.startsWith(suite.file) ? [{ line: error.line, message: error.message }] : []), [error]);

  return html`
    <header class="page-header">
      <div><h1 dir="auto">${suite.title}</h1><p>${plural(suite.cases, "case")}. In CI: <code>sidecall test ${suite.file}</code></p></div>
      <div class="row">
        <label class="button file-button" title="From CSV, JSON Lines or another suite">
          <${Icon} name="upload" />Add cases<input class="visually-hidden" type="file" onChange=${addCases} />
        </label>
        <button class="button" onClick=${() => saveThen(() => location.assign(`${path}/file`))}><${Icon} name="download" />Download</button>
        <${IconButton} icon="trash" label="Delete the suite" onClick=${remove} />
      </div>
    </header>
    <section class="card stack" aria-label="Run">
      <div class="row">
        ${models.map((model) => html`
          <span class="chip" key=${model}>
            <span class="truncate">${model}</span>
            <${IconButton} icon="x" label="Remove ${model}" onClick=${() => setChosen({ ...chosen, models: models.filter((each) => each !== model) })} />
          </span>`)}
        <${ModelPicker} providers=${choices.value?.providers ?? []} onPick=${(model) => setChosen({ ...chosen, models: [...new Set([...models, model])] })} />
      </div>
      <div class="row">
        <label class="check">Repeats
          <${CountInput} value=${repeats} onChange=${(count) => setChosen({ ...chosen, repeats: count })} />
        </label>
        <${CostLimitInput} value=${costLimit} onChange=${setCostLimit} />
        ${suite.mcp && html`<${RunToolsInput} value=${runTools} onChange=${setRunTools} />`}
        <span class="spacer"></span>
        <span class="muted" aria-live="polite">${!models.length ? "Add a model to run it." : estimate.error?.message ?? (estimate.value && costInWords(estimate.value))}</span>
        <button class="button primary" disabled=${busy || chosen.models?.length === 0} onClick=${run}><${Icon} name="play" />${edited ? "Save and run" : "Run"}</button>
      </div>
    </section>
    <${ErrorAlert} error=${error} />
    <div class="suite-source"><${Editor} label="The suite, in YAML" value=${source} onChange=${setSource} marks=${marks} reveal=${marks[0]} /></div>
    <div class="row">
      <span class="hint spacer">Matchers: <code>$one_of</code>, <code>$not</code>, <code>$pattern</code>, <code>$contains</code>, <code>$about</code> with <code>$within</code>, <code>$any_order</code>, <code>$absent</code>, <code>$ignore</code>. Beside <code>calls</code>: <code>extra_calls</code>, <code>forbidden</code>, <code>any_of</code>, <code>state</code>, <code>rubric</code>.</span>
      <button class="button" disabled=${!edited || busy} onClick=${() => act(save)}>${edited ? "Save" : "Saved"}</button>
    </div>`;
}

render(html`<${SuitePage} />`, document.getElementById("app"));
