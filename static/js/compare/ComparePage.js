import { html, useEffect, useRef, useState } from "../../vendor/preact.js";
import { api } from "../api.js";
import { useAction, useKeys } from "../hooks.js";
import { confirmLargeRun } from "../large-run.js";
import { useIdempotentPost } from "../run-actions.js";
import { ErrorAlert, IconButton } from "../ui.js";
import { readTools } from "./composer/checks.js";
import { Composer } from "./composer/Composer.js";
import { getOpeningPrompt } from "./composer/Steps.js";
import { RealModels } from "./composer/RealModels.js";
import { asColumn, changed, draftOf, listExecutorNames, same, specOf, staleColumns } from "./draft.js";
import { Results } from "./results/Results.js";
import { mergeAttachments } from "./transcript/messages.js";

const MAX_UNDO_DEPTH = 5;
const DOUBLE_PRESS_MS = 500;

const isSimulated = (choices, { model }) =>
  choices.providers.some(({ name, simulated }) => simulated && model.startsWith(`${name}/`));
const usesOnlySimulatedModels = (choices, { models, simulated_user, judge }) =>
  [...models, simulated_user, judge && { model: judge }].filter(Boolean).every((entry) => isSimulated(choices, entry));

/** Simulated models give way once there are real ones, unless the user picks them again. */
function withDefaults(draft, choices, knownDefaults) {
  const { models } = draft.spec;
  const outgrown = !same(knownDefaults, choices.default) && models.every((each) => isSimulated(choices, each));
  return !models.length || outgrown ? changed(draft, { models: choices.default.map(asColumn) }) : draft;
}

/** A captured request has one model, and nothing to compare it with: those of the user's last draft join it. */
function withRivals(draft, last) {
  const [own, ...others] = draft.spec.models;
  if (others.length) return draft;
  return changed(draft, { models: [own, ...last.spec.models.filter(({ model }) => model !== own.model)] });
}

/** An undo stack lists the replaced drafts, newest first. */
const pushUndo = ({ draft, undo = [] }, what) => [{ draft, what }, ...undo].slice(0, MAX_UNDO_DEPTH);

function opening({ run, spec, tools, examples, choices }, store) {
  if (run) {
    const ran = draftOf(run.spec);
    return { runId: run.id, draft: ran, ran, ...store.inTab(run.id) };
  }
  const kept = store.inTab(null) ?? store.latest();
  const draft = withDefaults(kept?.draft ?? draftOf({}), choices, kept?.defaults);
  const replaceKept = (next, what) => ({ draft: next, undo: kept && !same(kept.draft, next) ? pushUndo(kept, what) : kept?.undo });
  if (spec) return replaceKept(withRivals(draftOf(spec), draft), "The captured request replaced your draft.");
  if (tools) return replaceKept({ ...draft, toolsText: draftOf({ tools }).toolsText }, "The tool set replaced your tools.");
  return { draft: kept ? draft : withDefaults(draftOf(examples[0].spec), choices), undo: kept?.undo, fresh: !kept };
}

function visit(path, { replace = false } = {}) {
  history[replace ? "replaceState" : "pushState"](null, "", path);
  document.body.dataset.path = path;
}

export function ComparePage({ page, store }) {
  const [state, setState] = useState(() => opening(page, store));
  const [choices, setChoices] = useState(page.choices);
  const [folded, setFolded] = useState(Boolean(page.run));
  // The MCP servers and the environment on which the user has allowed the next run to make calls without approval.
  const [approvedServers, setApprovedServers] = useState(null);
  const [inheritedTurnCount, setInheritedTurnCount] = useState(page.inherited_turn_count ?? 0);
  const [includesInherited, setIncludesInherited] = useState(true);
  const post = useIdempotentPost();
  const lastStart = useRef(null);
  const [kept, setKept] = useState(true);
  store.attachments.onWriteError = () => setKept(false);
  const { runId, draft, ran, undo = [] } = state;
  const isAutoApproved = (spec) => same(approvedServers, listExecutorNames(spec));
  useEffect(() => setApprovedServers(null), [runId, listExecutorNames(draft.spec).join()]);
  // A fork's inherited turns answer its prompt, so they cannot follow a different one.
  const canInherit = (spec) => inheritedTurnCount > 0 &&
    ["prompt", "steps", "messages"].every((name) => same(mergeAttachments(spec)[name], mergeAttachments(ran.spec)[name]));
  const inheritsTurns = (spec) => includesInherited && canInherit(spec);

  function update(next) {
    setState(next);
    running.dismiss();
    setKept(store.keep(next.runId, { ...next, defaults: choices.default }));
  }
  const edit = (next) => update({ runId, ran, draft: next, undo: undo.map((entry) => ({ ...entry, isEdited: true })) });
  const replace = (next, what) => update({ runId, ran, draft: next, undo: pushUndo(state, what) });

  function undoReplacement() {
    const [latest, ...older] = undo;
    // Edits that were made after the replacement can be restored in turn.
    const remaining = latest.isEdited ? pushUndo({ draft, undo: older }, "Your previous draft is back.") : older;
    update({ runId, ran, draft: latest.draft, undo: remaining });
  }

  function opened(run, sent) {
    store.forget(runId);
    visit(`/runs/${run.id}`, { replace: Boolean(state.fresh) });
    // What the user typed while the request was on its way stays.
    setState((now) => {
      const next = { runId: run.id, ran: sent, draft: now.draft };
      store.keep(run.id, { ...next, defaults: choices.default });
      return next;
    });
    setInheritedTurnCount(run.lanes[0].turns.filter((turn) => turn.inherited).length);
    setIncludesInherited(true);
    document.title = `${run.title} · Sidecall`;
  }

  const [run, running] = useAction(async (sent, { fold = true } = {}) => {
    const spec = specOf(sent, (await readTools(sent.toolsText)).tools);
    if (!spec.models.length) throw new Error("Add a model.");
    if (!getOpeningPrompt(spec) && !spec.messages?.length) throw new Error("Enter a prompt.");
    const parameters = [(spec.mcp || spec.environment) && isAutoApproved(sent.spec) && "run_tools=true", inheritsTurns(spec) && `inherit_from=${runId}`].filter(Boolean);
    const query = parameters.length ? `?${parameters.join("&")}` : "";
    const isFree = usesOnlySimulatedModels(choices, spec);
    if (!isFree && !(await confirmLargeRun(await api.post(`/api/estimate${query}`, spec)))) return;
    const newRun = await post(`/api/runs${query}`, spec);
    lastStart.current = { runId: newRun.id, time: Date.now() };
    opened(newRun, sent);
    setFolded(fold);
  });
  function start(sent = draft) {
    // The server can respond between the two halves of a double press.
    const isJustStarted = runId && lastStart.current?.runId === runId && Date.now() - lastStart.current.time < DOUBLE_PRESS_MS;
    if (!(isJustStarted && same(sent, ran))) run(sent);
  }
  useKeys({ "Mod+Enter": () => start() });

  const free = draft.spec.models.length > 0 && usesOnlySimulatedModels(choices, draft.spec);
  useEffect(() => {
    if (page.spec || page.tools) {
      update(state);
      visit("/", { replace: true });
    } else if (state.fresh && page.first_visit && free) {
      run(draft, { fold: false });
    }
  }, []);

  const exampleDraft = (example) => draftOf({ ...example.spec, models: draft.spec.models });
  const shown = page.examples.find((each) => each.spec.prompt === draft.spec.prompt && exampleDraft(each).toolsText === draft.toolsText);

  function showExample(example) {
    const next = exampleDraft(example);
    if ((shown && same(exampleDraft(shown), draft)) || same(draft, ran)) {
      edit(next);
      if (free) run(next, { fold: false });
    } else {
      replace(next, `The example “${example.name}” replaced your draft.`);
    }
    setFolded(false);
  }

  function forked(fork) {
    const sent = draftOf(fork.spec);
    if (same(draft, ran)) edit(sent);
    opened(fork, sent);
  }

  /** Runs these columns again, and changes them in the draft. `mend` takes a column's own draft, and gives its new fields. */
  function rerunColumns(indexes, mend) {
    const before = indexes.map((index) => ran.spec.models[index]);
    const mended = (column) => ({ ...column, ...mend(changed(ran, column)) });
    const isOne = (column) => before.some((each) => same(each, column));
    edit(changed(draft, { models: draft.spec.models.map((each) => (isOne(each) ? mended(each) : each)) }));
    start(changed(ran, { models: before.map(mended) }));
  }

  function apply(spec) {
    replace(draftOf(spec), "The change is in your draft. Run it to see what it does.");
    setFolded(false);
    scrollTo(0, 0);
  }

  function connected(next) {
    setChoices(next);
    edit(withDefaults(draft, next, choices.default));
  }

  return html`
    <div class="row starters">
      <div class="row examples" role="group" aria-label="Examples">
        <span class="muted small">Examples</span>
        ${page.examples.map((example) => html`
          <button type="button" class="chip" title=${example.about} aria-pressed=${example === shown}
            onClick=${() => showExample(example)}>${example.name}</button>`)}
      </div>
      ${choices.providers.every((provider) => provider.simulated) && html`<${RealModels} onConnected=${connected} />`}
    </div>
    ${undo.length > 0 && html`
      <div class="alert row" role="status">
        ${undo[0].what}
        <button type="button" class="link" onClick=${undoReplacement}>Undo</button>
        <span class="spacer"></span>
        <${IconButton} icon="x" label="Dismiss" onClick=${() => update({ runId, ran, draft })} />
      </div>`}
    <${Composer} page=${page} choices=${choices} draft=${draft} onEdit=${edit} onReplace=${replace}
      folded=${folded} onFold=${setFolded} hasRun=${Boolean(runId)} runTools=${isAutoApproved(draft.spec)}
      onRunTools=${(isChecked) => setApprovedServers(isChecked ? listExecutorNames(draft.spec) : null)}
      inheritance=${{ turnCount: inheritedTurnCount, isAvailable: canInherit(draft.spec), isChecked: inheritsTurns(draft.spec), onChange: setIncludesInherited }}
      busy=${running.busy} onRun=${() => start()} />
    <${ErrorAlert} error=${running.error} />
    ${choices.problem && html`<p class="alert warning">${choices.problem}</p>`}
    ${!kept && html`<p class="alert warning">This draft is too large for the browser to keep. A run saves it.</p>`}
    ${runId
      ? html`
        <${Results} key=${runId} runId=${runId} draft=${draft} stale=${staleColumns(ran, draft)} providers=${choices.providers}
          onFork=${forked} onRerun=${rerunColumns} onApply=${apply}
          onRestore=${() => replace(ran, "The inputs are those of this run again.")} />`
      : html`
        <div class="empty placeholder">
          <h2>Each model's calls appear here, side by side</h2>
          <p>Press Run. Every call is checked against your schema.</p>
        </div>`}`;
}
