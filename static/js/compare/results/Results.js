import { html, useEffect, useMemo, useRef, useState } from "../../../vendor/preact.js";
import { api } from "../../api.js";
import { VoteOnDifferences } from "../../arena/BlindButtons.js";
import { count } from "../../format.js";
import { useKeys } from "../../hooks.js";
import { getGridStyle, useConversationView } from "../../lane/conversation-view.js";
import { RowHeadings } from "../../lane/RowHeadings.js";
import { isActive } from "../../lane/verdict.js";
import { useLiveRun } from "../../live.js";
import { useConfirmedAction } from "../../run-actions.js";
import { ShareButton } from "../../sharing/ShareButton.js";
import { SaveAsTest } from "../../suites/SaveAsTest.js";
import { ErrorAlert, Icon, IconButton } from "../../ui.js";
import { distinction } from "../composer/Options.js";
import { asColumn } from "../draft.js";
import { ActButton } from "./ActButton.js";
import { anchorOf, useFragment } from "./anchors.js";
import { groupLanesByNextCall, listCallSources } from "./call-sources.js";
import { Column } from "./Column.js";
import { hasSeveralTurns, useComparison } from "./comparison-loader.js";
import { AnswerDialog, FollowUp, ForkDialog } from "./Conversation.js";
import { Differences } from "./Differences.js";
import { Drawer } from "./Drawer.js";
import { hasRunningCall } from "./PendingCall.js";
import { RunToolsSetting } from "./RunToolsSetting.js";

const COLUMNS_AT_ONCE = 16;
const CALL_POLL_MS = 1000;

function columnsOf(lanes) {
  const columns = [];
  for (const lane of lanes) (columns[lane.column] ??= []).push(lane);
  return columns.filter(Boolean).map((attempts) => attempts.sort((a, b) => a.repeat - b.repeat));
}

/** An ended run has no socket. Another tab can still approve its calls, and a stopped column's call still returns. */
function useCallRefresh(run, resume) {
  const isIdle = run?.status === "done" && listCallSources(run.spec).length > 0;
  useEffect(() => {
    if (!isIdle) return;
    const timer = run.lanes.some(hasRunningCall) && setTimeout(resume, CALL_POLL_MS);
    addEventListener("focus", resume);
    return () => {
      clearTimeout(timer);
      removeEventListener("focus", resume);
    };
  }, [isIdle && run]);
}

function Finding({ run, comparison }) {
  const ended = run.lanes.filter((lane) => !isActive(lane)).length;
  if (run.status !== "done") {
    return html`<span class="spinner"></span><span>${count(ended)} of ${count(run.lanes.length)} finished</span>`;
  }
  if (comparison.error) return html`<span class="bad">${comparison.error.message}</span>`;
  if (!comparison.value || comparison.loading) return html`<span class="spinner"></span><span>Comparing</span>`;
  const { agree, finding } = comparison.value;
  const [headline] = finding.match(/^.*?(\.(?= )|$)/s);
  const agreed = run.lanes.some((lane) => lane.verdict.tone === "bad") ? ["bad", "x"] : ["good", "check"];
  const scored = run.lanes.some(({ passed }) => passed != null);
  const [tone, icon] = agree || scored ? agreed : agree === false ? ["warn", "differ"] : ["", "info"];
  return html`<span class="badge ${tone}"><${Icon} name=${icon} /></span><span dir="auto">${headline}<span class="particulars">${finding.slice(headline.length)}</span></span>`;
}

export function Results({ runId, draft, stale, providers, ...handlers }) {
  const { run, error, offline, resume } = useLiveRun(runId);
  const grid = useRef();
  const comparison = useComparison(run);
  const view = useConversationView(comparison.value?.conversation);
  // Drawing every turn first, and then collapsing most of them, would be slow and make the page jump.
  const awaitsRows = run?.status === "done" && comparison.loading && !comparison.value && !grid.current?.firstElementChild && hasSeveralTurns(run);
  useCallRefresh(run, resume);
  const [repeats, setRepeats] = useState({});
  const [shownColumns, setShownColumns] = useState(COLUMNS_AT_ONCE);
  const [drawer, setDrawer] = useState(null);
  const [dialog, setDialog] = useState(null);
  const [refusal, setRefusal] = useState(null);

  const columns = useMemo(() => columnsOf(run?.lanes ?? []), [run]);
  const shown = columns.map((attempts) => attempts[repeats[attempts[0].column]] ?? attempts[0]);
  const settings = useMemo(() => run?.spec.models.map(asColumn).map((each, _, all) => distinction(each, all)), [run?.spec]);
  const sources = useMemo(() => listCallSources(run?.spec ?? {}, run?.isolated_servers), [run?.spec, run?.isolated_servers]);
  const laneIdsByCall = useMemo(() => groupLanesByNextCall(sources, run?.lanes ?? []), [run]);
  const inDrawer = drawer && shown.find((lane) => lane.column === drawer.column);

  const sendAction = useConfirmedAction(runId);
  // A rejected action also reloads the run, which another tab may have changed.
  const send = (action, body) => sendAction(action, body).finally(resume);
  const reportError = (request) => request.then(() => setRefusal(null), setRefusal);
  const act = (action, body) => reportError(send(action, body));
  const actWithoutEstimate = (action, body) => reportError(api.post(`/api/runs/${runId}/${action}`, body).finally(resume));

  // Columns draw again only when their own data changes, so what they call must stay the same.
  const latest = useRef();
  latest.current = { act, actWithoutEstimate, shown, providers, ...handlers };
  const actions = useMemo(() => ({
    act: (...values) => latest.current.act(...values),
    cancel: (lane) => latest.current.actWithoutEstimate(`cancel?lane=${lane.id}`),
    restore: (lane) => latest.current.actWithoutEstimate("restore", { lane: lane.id }),
    rerun: (isMeant, mend) => latest.current.onRerun(latest.current.shown.filter(isMeant).map(({ column }) => column), mend),
    isLent: ({ model }) => latest.current.providers.some(({ name, lent }) => lent && model.startsWith(`${name}/`)),
    showAttempt: ({ column, repeat }) => {
      setRepeats((now) => ({ ...now, [column]: repeat }));
      setShownColumns((now) => Math.max(now, column + 1));
    },
    inspect: (lane, tab) => setDrawer((now) => ({ column: lane.column, tab: tab ?? now?.tab })),
    answer: (lane, call) => setDialog({ kind: "answer", lane, call }),
    fork: (lane) => setDialog({ kind: "fork", lane }),
  }), []);
  function showTarget({ column, repeat, turn }) {
    actions.showAttempt({ column, repeat });
    view?.expandTurn(run.lanes.find((lane) => lane.column === column && lane.repeat === repeat)?.id, turn);
  }
  useFragment(showTarget, awaitsRows ? null : run);

  const laneElements = () => [...(grid.current?.querySelectorAll(".lane") ?? [])];
  const focused = () => laneElements().findIndex((element) => element.contains(document.activeElement));
  function move(step) {
    const elements = laneElements();
    const from = focused() < 0 ? shown.indexOf(inDrawer) : focused();
    const to = from < 0 ? 0 : (from + step + elements.length) % elements.length;
    elements[to]?.focus();
    if (drawer) actions.inspect(shown[to]);
  }
  function closeDrawer() {
    setDrawer(null);
    if (inDrawer) document.getElementById(anchorOf(inDrawer))?.focus({ preventScroll: true });
  }
  useKeys({
    j: () => move(1),
    k: () => move(-1),
    d: () => (drawer ? closeDrawer() : shown.length && actions.inspect(shown[Math.max(focused(), 0)])),
    Escape: closeDrawer,
  });
  useEffect(() => void grid.current?.previousElementSibling.scrollIntoView({ block: "nearest" }), [Boolean(run)]);
  useEffect(() => {
    const covered = inDrawer && grid.current.getBoundingClientRect().top > innerHeight / 4;
    if (covered) document.getElementById(anchorOf(inDrawer)).scrollIntoView({ inline: "nearest" });
  }, [Boolean(inDrawer)]);

  if (error) return html`<${ErrorAlert} error=${error} />`;
  const lost = offline && html`<p class="alert warning" role="status">The connection is lost. Sidecall keeps trying, and nothing will be missed.</p>`;
  if (!run) return lost;
  const done = run.status === "done";
  const compared = comparison.value || null;

  return html`
    <section class="results ${inDrawer ? "with-drawer" : ""}" aria-label="Results">
      ${lost}
      ${refusal && html`
        <div class="alert error row refusal" role="alert">
          <span dir="auto">${refusal.message}</span><${IconButton} icon="x" label="Dismiss" onClick=${() => setRefusal(null)} />
        </div>`}
      <div class="finding-bar">
        <h2 class="finding" aria-live="polite" aria-busy=${!done}><${Finding} run=${run} comparison=${comparison} /></h2>
        <div class="row">
          ${stale.every(Boolean) && html`
            <button type="button" class="button quiet small" onClick=${handlers.onRestore}>Restore this run's inputs</button>`}
          ${!done && html`<button type="button" class="button small" onClick=${() => actWithoutEstimate("cancel")}><${Icon} name="stop" />Stop all</button>`}
          ${done && run.lanes.some((lane) => lane.can_continue) && html`
            <${ActButton} class="primary" onClick=${() => act("continue")}><${Icon} name="play" />Continue<//>`}
          ${done && compared?.agree === false && html`<${VoteOnDifferences} run=${run} />`}
          <${SaveAsTest} run=${run} draft=${stale.some(Boolean) ? draft : null} />
          <${ShareButton} run=${run} />
        </div>
      </div>
      <div class="lanes ${view ? "aligned" : ""}" ref=${grid} style=${view && getGridStyle(view.conversation, Math.min(shown.length, shownColumns))}>
        ${view && html`<${RowHeadings} view=${view} prompt=${run.spec.steps?.[0]?.prompt ?? run.spec.prompt} />`}
        ${!awaitsRows && shown.slice(0, shownColumns).map((lane, at) => html`
          <${Column} key=${lane.column} lane=${lane} attempts=${columns[at]} sources=${sources} laneIdsByCall=${laneIdsByCall} comparison=${compared}
            settings=${settings[lane.column]} stale=${stale[lane.column]} chosen=${lane === inDrawer} view=${view} actions=${actions} />`)}
        ${!awaitsRows && shown.length > shownColumns && html`
          <button type="button" class="button" onClick=${() => setShownColumns(shownColumns + COLUMNS_AT_ONCE)}>
            Show more columns (${count(shown.length - shownColumns)} left)
          </button>`}
      </div>
      ${sources.length > 0 && html`<${RunToolsSetting} run=${run} onChange=${resume} />`}
      <${FollowUp} run=${run} send=${send} />
      ${compared && run.lanes.length > 1 && (done || compared.matrix.rows.length > 0) && html`
        <${Differences} comparison=${compared} lanes=${done ? run.lanes : null} onShow=${actions.showAttempt} />`}
      <p class="hint keys"><kbd>j</kbd> <kbd>k</kbd> move between columns, and <kbd>d</kbd> opens a column's details.</p>
    </section>
    ${inDrawer && html`
      <${Drawer} run=${run} lane=${inDrawer} tab=${drawer.tab} onTab=${(tab) => actions.inspect(inDrawer, tab)} onClose=${closeDrawer}
        onApply=${(fields) => {
          setDrawer(null);
          handlers.onApply({ ...run.spec, ...fields });
        }} />`}
    ${dialog?.kind === "answer" && html`<${AnswerDialog} ...${dialog} send=${send} onClose=${() => setDialog(null)} />`}
    ${dialog?.kind === "fork" && html`
      <${ForkDialog} run=${run} lane=${dialog.lane} providers=${providers} onFork=${handlers.onFork} onClose=${() => setDialog(null)} />`}`;
}
