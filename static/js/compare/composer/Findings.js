import { html } from "../../../vendor/preact.js";
import { api } from "../../api.js";
import { plural } from "../../format.js";
import { useLoad } from "../../hooks.js";
import { Dialog, ErrorAlert, Fold, Icon, Tabs } from "../../ui.js";
import { changed, specOf } from "../draft.js";
import { Notices } from "../Notices.js";

/** The lint's notices, each once, with the `names` of the models that get it. */
export function findingsOf(lint) {
  const found = new Map();
  for (const { model, notices } of lint?.columns ?? []) {
    for (const notice of notices) {
      const key = `${notice.code} ${notice.pointer} ${notice.message}`;
      const names = found.get(key)?.names ?? [];
      found.set(key, { ...notice, names: names.includes(model) ? names : [...names, model] });
    }
  }
  return [...found.values()];
}

const has = (notices, code) => notices.some((notice) => notice.code === code);
const doubted = ({ refused, notices }) => !refused && has(notices, "keyword-doubtful");

function EveryProvider({ draft, tools, onReveal }) {
  const { value, error } = useLoad((signal) => api.post("/api/lint", specOf(changed(draft, { models: [] }), tools), { signal }), []);
  if (!value) return error ? html`<${ErrorAlert} error=${error} />` : html`<span class="spinner"></span>`;
  const weight = (column) =>
    column.refused ? 4 : doubted(column) ? 3 : has(column.notices, "strict-dropped") ? 2 : Math.sign(column.notices.length);
  const row = (column) => {
    const { model, refused, notices } = column;
    const [provider, ...id] = model.split("/");
    const name = html`<span class="provider truncate"><b>${provider}</b> ${id.join("/")}</span>`;
    if (!notices.length) return html`<p class="row untouched">${name}<span class="badge good"><${Icon} name="check" />takes it as it is</span></p>`;
    const summary = html`
      ${name}${refused && html`<span class="badge bad"><${Icon} name="x" />would reject</span>`}
      ${doubted(column) && html`<span class="badge warn"><${Icon} name="warning" />may reject</span>`}
      ${has(notices, "strict-dropped") && html`<span class="badge warn">not all strict</span>`}
      <span class="badge">${plural(notices.length, "notice")}</span>`;
    return html`<${Fold} summary=${summary}><${Notices} notices=${notices} tools=${tools} onReveal=${onReveal} /><//>`;
  };
  const doubtful = value.columns.filter(doubted).length;
  const refusing = value.columns.filter(({ refused }) => refused).length;
  return html`
    <p><b>${refusing || "None"} of ${value.columns.length} would reject this request once it is translated${doubtful > 0 && `, but ${doubtful} ${refusing ? "more " : ""}may`}.</b>${" "}
      Strict schemas are ${draft.spec.strict ? "on" : "off"}, under Options. Nothing was sent, so a model's context is not checked.</p>
    <div class="stack tight providers">${value.columns.toSorted((a, b) => weight(b) - weight(a)).map(row)}</div>`;
}

export function Findings({ findings, tab, onTab, onClose, ...rest }) {
  return html`
    <${Dialog} title="What translation would change" wide onClose=${onClose}>
      <${Tabs} label="Whose notices" tabs=${{ chosen: "Your models", all: "All providers" }} chosen=${tab} onChoose=${onTab} />
      ${tab === "all"
        ? html`<${EveryProvider} ...${rest} />`
        : findings.length
          ? html`<${Notices} notices=${findings} tools=${rest.tools} onReveal=${rest.onReveal} />`
          : html`<p class="muted">Your models get the request as you wrote it.</p>`}
    <//>`;
}
