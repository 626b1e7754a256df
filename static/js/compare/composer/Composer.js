import { html, useState } from "../../../vendor/preact.js";
import { RunBlind } from "../../arena/BlindButtons.js";
import { plural } from "../../format.js";
import { ModelPicker } from "../../ModelPicker.js";
import { Icon, IconButton } from "../../ui.js";
import { changed } from "../draft.js";
import { AttachButton, AttachmentList, useAttachmentInput } from "../transcript/Attachments.js";
import { HistoryOffer, looksLikeHistory } from "../transcript/HistoryJson.js";
import { listAttachments } from "../transcript/messages.js";
import { Transcript } from "../transcript/Transcript.js";
import { useChecks } from "./checks.js";
import { InheritedTurns } from "./InheritedTurns.js";
import { ColumnOptions, RunOptions, summarise } from "./Options.js";
import { AddStepButton, getOpeningPrompt, LaterSteps, setPrompt } from "./Steps.js";
import { ToolsPane } from "./ToolsPane.js";

const RUN_KEY = navigator.platform.startsWith("Mac") ? "⌘ ↵" : "Ctrl ↵";

/** The number of the column that a mistake is in, or "run". */
function optionsWith({ pointer = "" }) {
  const column = pointer.match(/^\/models\/(\d+)/);
  return column ? Number(column[1]) : "run";
}

function ModelChip({ column, onOpen, onRemove }) {
  const name = column.label ?? column.model;
  const own = Object.keys(column).filter((key) => key !== "model" && key !== "label").length;
  return html`
    <span class="chip model">
      <button type="button" title="Settings for this column" onClick=${onOpen}>
        <span class="truncate" dir="auto">${name}</span>
        ${own > 0 && html`<span class="badge accent">${plural(own, "setting")}</span>`}
      </button>
      <${IconButton} icon="x" label="Remove ${name}" onClick=${onRemove} />
    </span>`;
}

export function Composer({ page, choices, draft, onEdit, onReplace, folded, onFold, hasRun, runTools, onRunTools, inheritance, busy, onRun }) {
  const checks = useChecks(draft);
  const [dialog, setDialog] = useState(null);
  const { spec } = draft;
  const set = (fields) => onEdit(changed(draft, fields));
  const context = { tools: checks.tools, textFormats: page.text_formats, providers: choices.providers, error: checks.lint.error };
  const compact = folded && !checks.paste.error;
  const history = [spec.messages ?? []].flat();
  const prompt = getOpeningPrompt(spec);
  const replaceFields = (fields, description) => onReplace(changed(draft, fields), description);
  const setHistory = (messages, description) => (description ? replaceFields({ messages }, description) : set({ messages }));
  const attachmentInput = useAttachmentInput(() => listAttachments(spec), (parts) => set({ attachments: [...(spec.attachments ?? []), ...parts] }));

  function removeAttachment(part) {
    const remaining = spec.attachments.filter((each) => each !== part);
    replaceFields({ attachments: remaining.length ? remaining : undefined }, "The attachment was removed.");
  }

  function addHistory() {
    setHistory([...history, { role: "user", content: "" }]);
    setDialog(null);
    requestAnimationFrame(() => document.querySelector(".transcript-entry:last-child textarea")?.focus());
  }

  return html`
    <section class="card flush composer ${compact ? "folded" : ""}" aria-label="What to ask">
      <${ToolsPane} draft=${draft} checks=${checks} examples=${page.examples} environments=${page.environments} folded=${compact} onFold=${onFold}
        onEdit=${onEdit} onReplace=${onReplace} hasRun=${hasRun} runTools=${runTools} onRunTools=${onRunTools} />
      <div class="pane ask" ...${attachmentInput.targetProps}>
        <div class="pane-head">
          <h2><label for="prompt">Prompt</label></h2>
          <div class="row set-options">
            ${summarise(spec).map((text) => html`
              <button type="button" class="badge accent" onClick=${() => setDialog("run")}>${text}</button>`)}
          </div>
          <${AddStepButton} spec=${spec} onChange=${set} />
          ${spec.system == null && html`
            <button type="button" class="button quiet small" onClick=${() => set({ system: "" })}>
              <${Icon} name="plus" />System prompt
            </button>`}
          <${AttachButton} label="Attach an image or a PDF" onFiles=${attachmentInput.attachFiles} />
          <button type="button" class="button quiet small" onClick=${() => setDialog("run")}>
            <${Icon} name="sliders" />Options
          </button>
        </div>
        ${spec.system != null && html`
          <div class="system">
            <textarea aria-label="System prompt" placeholder="System prompt" dir="auto" rows="1" value=${spec.system}
              onInput=${(event) => set({ system: event.target.value })}></textarea>
            <${IconButton} icon="x" label="Remove the system prompt"
              onClick=${() => onReplace(changed(draft, { system: undefined }), "The system prompt was removed.")} />
          </div>`}
        ${history.length > 0 && html`
          <${Transcript} value=${spec.messages} tools=${checks.tools} listAttachments=${() => listAttachments(spec)} onChange=${setHistory} />`}
        <textarea id="prompt" dir="auto" rows="1" placeholder=${spec.messages?.length ? "The earlier messages are sent as they are. You can add one more." : "Ask something that your tools can answer"}
          value=${prompt ?? ""} onInput=${(event) => set(setPrompt(spec, 0, event.target.value))}></textarea>
        <${AttachmentList} parts=${spec.attachments} error=${attachmentInput.error} onRemove=${removeAttachment} />
        ${looksLikeHistory(prompt) && html`
          <${HistoryOffer} text=${prompt}
            onConvert=${(messages, description) => replaceFields({ ...setPrompt(spec, 0, ""), messages: [...history, ...messages] }, description)} />`}
        <${LaterSteps} spec=${spec} onChange=${set} onRemove=${(fields) => onReplace(changed(draft, fields), "The step was removed.")} />
        ${checks.lint.error && html`
          <p class="error-text" role="alert" dir="auto">
            ${checks.lint.error.message}${" "}
            ${!checks.lint.error.pointer?.startsWith("/messages") && html`
              <button type="button" class="link" onClick=${() => setDialog(optionsWith(checks.lint.error))}>Change it</button>`}
          </p>`}
        ${inheritance.turnCount > 0 && html`<${InheritedTurns} ...${inheritance} />`}
        <div class="launch">
          <div class="row models" role="group" aria-label="Models">
            ${spec.models.map((column, at) => html`
              <${ModelChip} column=${column} onOpen=${() => setDialog(at)}
                onRemove=${() => set({ models: spec.models.toSpliced(at, 1) })} />`)}
            <${ModelPicker} providers=${choices.providers} onPick=${(model) => set({ models: [...spec.models, { model }] })} />
          </div>
          <div class="row run-buttons">
            ${spec.models.length > 1 && !inheritance.isChecked && html`<${RunBlind} spec=${checks.spec} />`}
            <button type="button" class="button primary run" aria-keyshortcuts="Control+Enter" aria-busy=${busy} onClick=${onRun}>
              Run <kbd aria-hidden="true">${RUN_KEY}</kbd>
            </button>
          </div>
        </div>
      </div>
    </section>
    ${dialog === "run" && html`<${RunOptions} spec=${spec} onChange=${set} onAddHistory=${addHistory} context=${context} onClose=${() => setDialog(null)} />`}
    ${spec.models[dialog] && html`
      <${ColumnOptions} key=${dialog} spec=${spec} column=${spec.models[dialog]} context=${context} onClose=${() => setDialog(null)}
        onChange=${(column) => set({ models: spec.models.with(dialog, column) })}
        onDuplicate=${() => {
          const { label, ...copy } = spec.models[dialog];
          set({ models: spec.models.toSpliced(dialog + 1, 0, copy) });
          setDialog(dialog + 1);
        }} />`}`;
}
