import { html } from "../../vendor/preact.js";
import { count, dollars, seconds } from "../format.js";
import { Icon } from "../ui.js";
import { AlignedBody } from "./AlignedBody.js";
import { AuxiliaryResults } from "./AuxiliaryResults.js";
import { LongText } from "./LongText.js";
import { Turn } from "./Turn.js";
import { isActive } from "./verdict.js";
import { WaitStatus } from "./WaitStatus.js";

export const Mark = ({ icon }) => (icon ? html`<${Icon} name=${icon} />` : html`<span class="spinner"></span>`);

function Verdict({ lane }) {
  const { label, tone, icon } = lane.verdict;
  return html`<span class="badge verdict ${tone}"><${Mark} icon=${icon} />${label}</span>`;
}

/** A total is unknown as soon as one of its parts is. */
function total(turns, part) {
  const parts = turns.map(part);
  return parts.includes(null) || parts.includes(undefined) ? null : parts.reduce((a, b) => a + b, 0);
}

function Measures({ lane }) {
  const turns = lane.turns.filter((turn) => !turn.inherited);
  const first = turns[0]?.first_token;
  if (first == null && turns[0]?.duration == null) return null;
  const duration = total(turns, (turn) => turn.duration);
  const [input, output] = ["input", "output"].map((side) => total(turns, (turn) => turn.usage?.[side]));
  const cost = total(turns, (turn) => turn.cost);
  const unpriced = lane.simulated ? "simulated" : lane.local ? "local" : null;
  return html`
    <footer class="lane-foot">
      <span>${first != null && html`<b>${seconds(first)}</b> to first token`}</span>
      ${!isActive(lane) && html`
        <span>${duration != null && html`<b>${seconds(duration)}</b> total`}</span>
        <span>${input == null ? "tokens unknown" : html`<b>${count(input)}</b> in, <b>${count(output)}</b> out`}</span>
        <span>${cost == null || lane.simulated ? (unpriced ?? dollars(null)) : html`<b>${dollars(cost)}</b>`}</span>`}
    </footer>`;
}

/**
 * One column. The rest of the props are a page's additions: `head` goes under the title, `children`
 * after the turns, and `afterCall(call, turn)` and `afterTurn(turn, index)` where they say.
 * `anchor` is the column's id, from which those of its turns, calls and arguments are made.
 * `odd(call, turnIndex)` gives the pointers to mark as differing. With `view`, the turns go into its rows.
 */
export function Lane({ lane, title = lane.label ?? lane.model, anchor, head, odd, afterCall, afterTurn, view, children, ...rest }) {
  const active = isActive(lane);
  const outcome = html`
    ${active && html`<${WaitStatus} lane=${lane} />`}
    ${lane.error && html`<div class="alert error"><${LongText} text=${lane.error.message} limit=${700} /></div>`}
    ${lane.failures?.length > 0 && html`
      <div class="alert ${lane.passed == null ? "warning" : "error"}">
        <span class="caption">${lane.passed == null ? "Not judged" : "Not what was expected"}</span>
        ${lane.failures.map((failure) => html`<p dir="auto">${failure}</p>`)}
      </div>`}
    <${AuxiliaryResults} lane=${lane} />
    ${children}`;
  return html`
    <article class="lane" id=${anchor} aria-label=${title} aria-busy=${active} style=${view && `--column: ${lane.column + 1}`} ...${rest}>
      <header class="lane-head">
        <div class="lane-title"><h3 dir="auto" title=${title}>${title}</h3><${Verdict} lane=${lane} /></div>
        ${head}
      </header>
      ${view ? html`<${AlignedBody} lane=${lane} view=${view} anchor=${anchor} odd=${odd} afterCall=${afterCall}>${outcome}<//>` : html`
        <div class="lane-body">
          ${lane.turns.map((turn, index) => html`
            <${Turn} key=${turn.id ?? index} turn=${turn} index=${index} live=${active && turn.stop === null}
              anchor=${anchor && `${anchor}-t${index}`} odd=${odd} afterCall=${afterCall}>
              ${afterTurn?.(turn, index)}
            <//>`)}
          ${outcome}
        </div>`}
      <${Measures} lane=${lane} />
    </article>`;
}
