import { html, useEffect, useMemo, useRef, useState } from "../../../vendor/preact.js";
import { Editor } from "../../Editor.js";
import { clip, count, plural } from "../../format.js";
import { ToolSets } from "../../history/ToolSets.js";
import { pretty } from "../../json.js";
import { Icon } from "../../ui.js";
import { changed, draftOf, listExecutorNames } from "../draft.js";
import { EnvironmentDialog } from "./EnvironmentDialog.js";
import { Findings, findingsOf } from "./Findings.js";
import { McpImport } from "./McpImport.js";
import { getOpeningPrompt } from "./Steps.js";

const MAX_NAMES = 5;
const MAX_SIGNATURES = 2;
const MAX_MARKS = 400;
const SEVERITY = { refusal: "error", change: "warning", advice: "info" };
const PLACEHOLDER =
  "Paste tools in any vendor's shape, a JSON Schema, an MCP listing, a whole request or a Python function.";

const parametersOf = (tool) => clip(Object.keys(tool.parameters?.properties ?? {}).join(", "), 200);

function Status({ paste, findings, onFindings, onReveal }) {
  const { error, value } = paste;
  if (error) {
    return html`
      <div class="status" role="alert">
        <button type="button" class="link bad" onClick=${onReveal}><${Icon} name="x" /><span dir="auto">${error.message}</span></button>
      </div>`;
  }
  const tally = (level) => findings.filter((finding) => finding.level === level).length;
  const [refusals, changes, advice] = ["refusal", "change", "advice"].map(tally);
  const button = (tone, icon, text) => html`
    <button type="button" class="badge ${tone}" onClick=${() => onFindings("chosen")}><${Icon} name=${icon} />${text}</button>`;
  return html`
    <div class="row status" role="status">
      ${value?.recognised
        ? html`<span><span class="good"><${Icon} name="check" /></span> ${value.recognised}</span>`
        : value && html`<span>No tools of your own.</span>`}
      <span class="spacer"></span>
      ${value?.recognised && html`<button type="button" class="link" onClick=${() => onFindings("all")}>Check all providers</button>`}
      ${refusals > 0 && button("bad", "x", plural(refusals, "rejection"))}
      ${changes > 0 && button("warn", "warning", plural(changes, "change"))}
      ${advice > 0 && button("", "info", plural(advice, "note"))}
    </div>`;
}

export function ToolsPane({ draft, checks, examples, environments, folded, onFold, onEdit, onReplace, hasRun, runTools, onRunTools }) {
  const { paste, lint, tools } = checks;
  const [importing, setImporting] = useState(false);
  const [isChoosingEnvironment, setIsChoosingEnvironment] = useState(false);
  const [findingsTab, setFindingsTab] = useState(null);
  const [reveal, setReveal] = useState(null);
  const findings = useMemo(() => findingsOf(lint.value), [lint.value]);
  const errorMark = paste.error && { ...paste.error, message: paste.error.message };
  const marks = useMemo(() => {
    if (errorMark) return [errorMark];
    return findings
      .filter(({ pointer }) => pointer.startsWith("/tools/"))
      .slice(0, MAX_MARKS)
      .map(({ pointer, message, level, names }) => ({
        pointer,
        message: `${names.join(", ")}: ${message}`,
        severity: SEVERITY[level],
      }));
  }, [paste.error, findings]);

  const pasted = !paste.loading && paste.value;
  const wholeRequest = pasted && Object.keys(pasted.spec).length > 0;
  const offered = useRef();
  const takeRequest = () =>
    onReplace(draftOf({ models: draft.spec.models, ...pasted.spec, tools: pasted.tools }), "The request's prompt, history and settings are in place.");
  useEffect(() => {
    if (!wholeRequest || offered.current === draft.toolsText) return;
    offered.current = draft.toolsText;
    const prompt = getOpeningPrompt(draft.spec);
    if (!prompt || examples.some((example) => example.spec.prompt === prompt)) takeRequest();
  }, [pasted]);

  function show(mark) {
    setFindingsTab(null);
    onFold(false);
    setReveal({ ...mark });
  }

  function importTools(server, imported, keep) {
    const names = imported.map((tool) => tool.name);
    const others = keep ? tools.filter((tool) => !names.includes(tool.name)) : [];
    const sources = (keep ? (draft.spec.mcp ?? []) : []).map((source) => ({
      ...source,
      tools: source.tools?.filter((name) => !names.includes(name)),
    }));
    const next = { ...changed(draft, { mcp: [...sources, { server, tools: names }] }), toolsText: pretty([...others, ...imported]) };
    setImporting(false);
    onReplace(next, `${plural(names.length, "tool")} came from ${server}.`);
  }

  const { environment } = draft.spec;
  const isAutoApproved = environments.some(({ name, auto_approve }) => auto_approve && name === environment?.name);
  const servers = listExecutorNames(isAutoApproved ? { mcp: draft.spec.mcp } : draft.spec);
  return html`
    <div class="pane tools">
      <div class="pane-head">
        <h2>Tools</h2>
        ${tools.length > 0 && html`<span class="badge">${count(tools.length)}</span>`}
        <span class="spacer"></span>
        <${ToolSets} tools=${draft.toolsText}
          onPick=${(picked) => onReplace({ ...draft, toolsText: pretty(picked) }, "The tool set replaced your tools.")} />
        <button type="button" class="button quiet small" onClick=${() => setImporting(true)}><${Icon} name="download" />From MCP</button>
        <button type="button" class="button quiet small" onClick=${() => onFold(!folded)}>
          <${Icon} name=${folded ? "edit" : "up"} />${folded ? "Edit tools" : "Collapse"}
        </button>
      </div>
      ${folded
        ? html`
          <button type="button" class="tool-names" title="Edit the tools" onClick=${() => onFold(false)}>
            ${tools.slice(0, MAX_NAMES).map((tool) => html`
              <code class="truncate"><bdi>${tool.name}</bdi>${tools.length <= MAX_SIGNATURES && html`<span class="muted">(${parametersOf(tool)})</span>`}</code>`)}
            ${tools.length > MAX_NAMES && html`<span class="muted small">and ${count(tools.length - MAX_NAMES)} more</span>`}
          </button>`
        : html`
          <${Editor} label="Tools" placeholder=${PLACEHOLDER} value=${draft.toolsText} marks=${marks} reveal=${reveal}
            onChange=${(toolsText) => onEdit({ ...draft, toolsText })} />`}
      <${Status} paste=${paste} findings=${findings} onFindings=${setFindingsTab} onReveal=${() => show(errorMark)} />
      ${wholeRequest && html`
        <p class="alert small">
          Only its tools will be used. ${" "}
          <button type="button" class="link" onClick=${takeRequest}>Use its prompt, history and settings too</button>
        </p>`}
      ${(environments.length > 0 || environment) && html`
        <p class="row small muted">
          <button type="button" class="link" onClick=${() => setIsChoosingEnvironment(true)}>
            ${environment ? `Environment: ${environment.name}` : "Use an environment"}
          </button>
          ${isAutoApproved && "Its calls run without approval."}
        </p>`}
      ${servers.length > 0 && html`
        <label class="check small">
          <input type="checkbox" checked=${runTools} onChange=${(event) => onRunTools(event.target.checked)} />
          ${hasRun ? `Auto-approve calls on ${servers.join(" and ")} in the next run` : `Run calls on ${servers.join(" and ")} without asking`}
        </label>`}
    </div>
    ${importing && html`<${McpImport} hasTools=${tools.length > 0} onImport=${importTools} onClose=${() => setImporting(false)} />`}
    ${isChoosingEnvironment && html`
      <${EnvironmentDialog} environments=${environments} draft=${draft} tools=${tools} onReplace=${onReplace}
        onClose=${() => setIsChoosingEnvironment(false)} />`}
    ${findingsTab && html`
      <${Findings} findings=${findings} draft=${draft} tools=${tools} tab=${findingsTab} onTab=${setFindingsTab}
        onClose=${() => setFindingsTab(null)} onReveal=${(pointer) => show({ pointer })} />`}`;
}
