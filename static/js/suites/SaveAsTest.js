import { html, useMemo, useState } from "../../vendor/preact.js";
import { api } from "../api.js";
import { readTools } from "../compare/composer/checks.js";
import { specOf } from "../compare/draft.js";
import { Editor } from "../Editor.js";
import { clip } from "../format.js";
import { useAction, useLoad } from "../hooks.js";
import { Dialog, ErrorAlert, Field, Icon } from "../ui.js";
import { Command } from "./parts.js";

const PREVIEW_DELAY_MS = 200;
const DIFF_CLASSES = { "+": "added", "-": "removed", "@": "muted" };

const SuiteDiff = ({ lines }) => lines.length
  ? html`
    <pre class="diff suite-diff" role="group" aria-label="Changes to the suite" tabindex="0">${lines.map((line) => html`<span class=${DIFF_CLASSES[line[0]]}>${line}</span>`)}</pre>`
  : html`<p class="alert" role="status">Nothing to save: the suite already has this test, with these tools and settings.</p>`;

const Saved = ({ suite }) => html`
  <p class="alert success" role="status">Saved in <b dir="auto">${suite.title}</b>. Download it, and run it anywhere:</p>
  <${Command} text="sidecall test ${suite.file}" />
  <p class="hint">The suite has its own copy of the tools. After you fix one here, save into this suite again and update its tools.</p>
  <div class="row end">
    <a class="button" href="/api/suites/${suite.id}/file" download><${Icon} name="download" />Download ${suite.file}</a>
    <a class="button primary" href=${suite.url}>Open the suite</a>
  </div>`;

function Form({ tests, suites, outdated, onSaved }) {
  const [at, setAt] = useState(0);
  const [edits, setEdits] = useState({});
  const [target, setTarget] = useState("");
  const [update, setUpdate] = useState(false);
  const source = edits[tests[at].source] ?? tests[at].source;
  const [conflictCount, setConflictCount] = useState(0);
  const file = { source, name: "test.yaml" };
  const preview = useLoad(
    async (signal) => target && api.post(`/api/suites/${target}/cases/preview?update_tools=${update}`, file, { signal }),
    [target, update, source, conflictCount],
    { delay: PREVIEW_DELAY_MS },
  );
  const [save, { busy, error: saveError }] = useAction(async () => {
    if (!target) return onSaved(await api.post("/api/suites", file));
    try {
      onSaved(await api.put(`/api/suites/${target}`, { source: preview.value.source, version: preview.value.version }));
    } catch (error) {
      if (error.status !== 409) throw error;
      setConflictCount((count) => count + 1);
      throw new Error("Not saved: the suite was changed elsewhere. Review the updated changes, then save again.");
    }
  });
  const error = (target && preview.error) || saveError;
  const canSave = !target || (!preview.loading && preview.value?.diff?.length > 0);
  const marks = useMemo(() => (error?.line ? [{ line: error.line, message: error.message }] : []), [error]);
  const expected = useMemo(() => ({ line: source.split("\n").findLastIndex((line) => /^( {2}){1,2}expect:/.test(line)) + 1 }), [at]);
  return html`
    <fieldset class="stack tight">
      <legend>Which answer is right?</legend>
      ${tests.map(({ summary, by }, index) => html`
        <label class="check">
          <input type="radio" name="answer" checked=${index === at} onChange=${() => setAt(index)} />
          <span dir="auto">${clip(summary, 240)} <span class="muted">${by.length > 0 && `(${by.join(", ")})`}</span></span>
        </label>`)}
    </fieldset>
    <div class="test-source">
      <${Editor} label="The test, in YAML" value=${source} onChange=${(text) => setEdits({ ...edits, [tests[at].source]: text })} marks=${marks} reveal=${marks[0] ?? expected} />
    </div>
    <p class="hint">To loosen a value, write <code>{$one_of: [a, b]}</code>, <code>{$pattern: "^a"}</code> or <code>{$ignore: true}</code> in its place. To let a model skip a call, add <code>optional: true</code>.</p>
    <div class="row" style="align-items: end">
      <${Field} label="Save in">
        <select value=${target} onChange=${(event) => setTarget(event.target.value)}>
          <option value="">A new suite</option>
          ${suites.map(({ id, title }) => html`<option value=${id}>${title}</option>`)}
        </select>
      <//>
      ${target && html`
        <label class="check">
          <input type="checkbox" checked=${update} onChange=${(event) => setUpdate(event.target.checked)} />
          Update the suite's tools and settings
        </label>`}
    </div>
    ${target && preview.value && html`<${SuiteDiff} lines=${preview.value.diff} />`}
    <${ErrorAlert} error=${error} />
    <div class="row end">
      <button type="button" class="button primary" disabled=${busy || outdated || !canSave} onClick=${save}>Save the test</button>
    </div>`;
}

async function fetchTests(run, draft, signal) {
  const path = `/api/runs/${run.id}/tests`;
  if (!draft) return api.get(path, { signal });
  const { tools } = await readTools(draft.toolsText, signal);
  return api.post(path, specOf(draft, tools), { signal });
}

function SaveDialog({ run, draft, onClose }) {
  const [saved, setSaved] = useState(null);
  const [usesDraft, setUsesDraft] = useState(true);
  const load = (signal) => Promise.all([fetchTests(run, usesDraft && draft, signal), api.get("/api/suites", { signal })]);
  const { value, error, loading } = useLoad(load, [run.id, usesDraft]);
  return html`
    <${Dialog} title="Save as test" wide=${!saved} onClose=${onClose}>
      ${draft && !saved && html`
        <label class="check">
          <input type="checkbox" checked=${usesDraft} onChange=${(event) => setUsesDraft(event.target.checked)} />
          Use the draft's tools and settings, which differ from this run's
        </label>`}
      <${ErrorAlert} error=${error} />
      ${saved ? html`<${Saved} suite=${saved} />` : value && html`<${Form} ...${value[0]} ...${value[1]} outdated=${loading} onSaved=${setSaved} />`}
    <//>`;
}

/** `draft` is the editor's draft if it differs from the run, as after Apply in the Why tab. */
export function SaveAsTest({ run, draft }) {
  const [open, setOpen] = useState(location.hash === "#save-as-test");
  return html`
    <button type="button" class="button small" disabled=${run.status !== "done"} onClick=${() => setOpen(true)}><${Icon} name="check" />Save as test</button>
    ${open && html`<${SaveDialog} run=${run} draft=${draft} onClose=${() => setOpen(false)} />`}`;
}
