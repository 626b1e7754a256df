import { html, useState } from "../../../vendor/preact.js";
import { clip, plural } from "../../format.js";
import { useAction } from "../../hooks.js";
import { parse, stringify } from "../../json.js";
import { ModelPicker } from "../../ModelPicker.js";
import { useConfirmedAction } from "../../run-actions.js";
import { Dialog, ErrorAlert, Field, Icon, IconButton } from "../../ui.js";
import { asColumn } from "../draft.js";

const submitting = (action) => (event) => {
  event.preventDefault();
  action();
};

function submitOnModEnter(event) {
  if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
  event.preventDefault();
  event.currentTarget.requestSubmit();
}

const dataUrl = (file) =>
  new Promise((resolve, reject) => {
    const reader = Object.assign(new FileReader(), { onload: () => resolve(reader.result), onerror: () => reject(reader.error) });
    reader.readAsDataURL(file);
  });

/** A JSON object or list, or else the text itself. */
function resultOf(text) {
  try {
    return /^\s*[{[]/.test(text) ? parse(text) : text;
  } catch {
    return text;
  }
}

export function AnswerDialog({ lane, call, send, onClose }) {
  const [text, setText] = useState("");
  const [failed, setFailed] = useState(false);
  const [files, setFiles] = useState([]);
  const content = resultOf(text);
  const [submit, { busy, error }] = useAction(async () => {
    const images = await Promise.all(files.map(dataUrl));
    const body = { lane: lane.id, call: call.id, [failed ? "error" : "result"]: content, ...(images.length && { images }) };
    if (await send("results", body)) onClose();
  });
  return html`
    <${Dialog} title="What does ${clip(call.name, 60)} return?" onClose=${onClose}>
      <form class="stack" onSubmit=${submitting(submit)} onKeyDown=${submitOnModEnter}>
        <pre>${clip(call.arguments === null ? call.arguments_text : stringify(call.arguments), 300)}</pre>
        <${Field} label=${failed ? "Error" : "Result"}
          hint="It goes as ${typeof content === "string" ? "text" : "JSON"} to every column that made the same call.">
          <textarea class="mono" rows="5" dir="auto" autofocus placeholder="Text or JSON" value=${text}
            onInput=${(event) => setText(event.target.value)}></textarea>
        <//>
        <label class="check">
          <input type="checkbox" checked=${failed} onChange=${(event) => setFailed(event.target.checked)} />The tool failed: send this as an error
        </label>
        <${Field} label="Images">
          <input type="file" multiple accept="image/png, image/jpeg, image/webp, image/gif" onChange=${(event) => setFiles([...event.target.files])} />
        <//>
        <${ErrorAlert} error=${error} />
        <div class="row end"><button class="button primary" disabled=${busy}>Send the result</button></div>
      </form>
    <//>`;
}

export function FollowUp({ run, send }) {
  const key = `sidecall:follow-up:${run.id}`;
  const [prompt, setPrompt] = useState(() => sessionStorage.getItem(key) ?? "");
  function type(text) {
    setPrompt(text);
    sessionStorage.setItem(key, text);
  }
  const [submit, { busy, error }] = useAction(async () => {
    if (await send("messages", { prompt })) type("");
  });
  function submitOnEnter(event) {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    event.target.form.querySelector("button").click();
  }
  return html`
    <form class="follow-up" onSubmit=${submitting(submit)}>
      <textarea rows="1" dir="auto" aria-label="Follow-up" placeholder="Send a follow-up to all columns" value=${prompt}
        onInput=${(event) => type(event.target.value)} onKeyDown=${submitOnEnter}></textarea>
      <button class="button" disabled=${busy || !prompt.trim() || run.status !== "done"}><${Icon} name="send" />Send</button>
    </form>
    <${ErrorAlert} error=${error} />`;
}

function describeTurn(turn, index) {
  const calls = turn.tool_calls.map((call) => call.name).join(", ");
  return `Turn ${index + 1}: ${clip(calls || turn.text || "no reply", 50)}`;
}

export function ForkDialog({ run, lane, providers, onFork, onClose }) {
  const [turn, setTurn] = useState(lane.turns.at(-1).id);
  const [models, setModels] = useState([asColumn(run.spec.models[lane.column])]);
  const [prompt, setPrompt] = useState("");
  const sendAction = useConfirmedAction(run.id);
  const [submit, { busy, error }] = useAction(async () => {
    const fork = await sendAction("fork", { turn, models, ...(prompt.trim() && { prompt }) });
    if (fork) onFork(fork);
  });
  return html`
    <${Dialog} title="Fork ${lane.label}" onClose=${onClose}>
      <p class="muted">A new run goes on from this conversation. This run stays as it is.</p>
      <${Field} label="From">
        <select value=${turn} onChange=${(event) => setTurn(event.target.value)}>
          ${lane.turns.map((each, index) => html`<option value=${each.id}>${describeTurn(each, index)}</option>`)}
        </select>
      <//>
      <div class="field">
        <span>Onto</span>
        <div class="row">
          ${models.map(({ model, label = model }, at) => html`
            <span class="chip model">
              <span class="truncate">${label}</span>
              <${IconButton} icon="x" label="Remove ${label}" onClick=${() => setModels(models.toSpliced(at, 1))} />
            </span>`)}
          <${ModelPicker} providers=${providers} onPick=${(model) => setModels([...models, { model }])} />
        </div>
      </div>
      <${Field} label="Next message" hint="Leave it empty to regenerate that turn.">
        <textarea rows="3" dir="auto" value=${prompt} onInput=${(event) => setPrompt(event.target.value)}></textarea>
      <//>
      <${ErrorAlert} error=${error} />
      <div class="row end">
        <button type="button" class="button primary" disabled=${busy || !models.length} onClick=${submit}>
          Fork onto ${plural(models.length, "model")}
        </button>
      </div>
    <//>`;
}
