import { html, useState } from "../../vendor/preact.js";
import { clip, count } from "../format.js";
import { pretty } from "../json.js";
import { Fold, Icon } from "../ui.js";
import { Call } from "./Call.js";
import { LongText } from "./LongText.js";
import { ModelText } from "./ModelText.js";

const FIRST_ITEMS = 12;
const MORE_ITEMS = 50;
const STOPS = {
  length: "It ran out of tokens here.",
  refusal: "The model or its provider declined to answer.",
  paused: "The provider paused this turn.",
};

const asText = (value) => (typeof value === "string" ? value : pretty(value));

/** The first few of `items`, and a button for more. */
export function Some({ items, first = FIRST_ITEMS, children: render }) {
  const [shown, setShown] = useState(first);
  return html`
    ${items.slice(0, shown).map(render)}
    ${items.length > shown && html`
      <button type="button" class="link small" onClick=${() => setShown(shown + Math.max(first, MORE_ITEMS))}>
        Show more (${count(items.length - shown)} left)
      </button>`}`;
}

const Images = ({ images = [] }) =>
  images.map(({ url }) =>
    url.startsWith("data:image/")
      ? html`<img class="result-image" src=${url} alt="An image in the message" />`
      : html`<span class="note"><${Icon} name="image" /> ${clip(url, 200)}</span>`);

export const Result = ({ result }) => html`
  <div class="result ${result.is_error ? "failed" : ""}">
    <span class="caption">${result.is_error ? "Error" : "Result"} of <bdi>${result.name}</bdi></span>
    ${result.content != null && html`<${LongText} text=${asText(result.content)} limit=${400} class="plain mono" />`}
    <${Images} images=${result.images} />
  </div>`;

export const Input = ({ message }) =>
  message.role === "tool"
    ? html`<${Some} items=${message.results}>${(result) => html`<${Result} result=${result} />`}<//>`
    : html`
      <div class="said">
        <span class="caption">${message.simulated ? "Simulated user" : "You"}</span>
        <${LongText} text=${message.parts.map((part) => part.text ?? "").join("")} limit=${600} />
        <${Images} images=${message.parts.filter((part) => part.url)} />
      </div>`;

const Detail = ({ value }) => html`<${LongText} text=${asText(value)} tag="pre" class="" />`;

function Activity({ activity: { summary, detail } }) {
  const line = html`<span class="activity-summary" dir="auto">${clip(summary, 300)}</span>`;
  return detail == null
    ? html`<div class="activity">${line}</div>`
    : html`<${Fold} class="activity" summary=${line}><${Detail} value=${detail} /><//>`;
}

export function Turn({ turn, index, live, anchor, odd, afterCall, children }) {
  const calls = turn.tool_calls ?? [];
  const thinking = live && !turn.text && !calls.length;
  const cutShort = !live && [null, "error", "length"].includes(turn.stop);
  const silent = turn.stop === "end" && !turn.text && !turn.refusal && !calls.length;
  return html`
    <section class="turn" id=${anchor}>
      ${turn.input?.map((message) => html`<${Input} message=${message} />`)}
      ${turn.inherited && html`<span class="caption"><${Icon} name="fork" /> From <bdi>${turn.inherited}</bdi>, before the fork</span>`}
      ${turn.reasoning && html`
        <${Fold} class="reasoning" summary=${thinking ? "Reasoning…" : "Reasoning"}>
          <${LongText} text=${turn.reasoning} live=${live} />
        <//>
        ${thinking && html`<p class="note truncate" dir="auto">${turn.reasoning.slice(-48)}</p>`}`}
      <${Some} items=${turn.activities ?? []}>${(activity) => html`<${Activity} activity=${activity} />`}<//>
      ${turn.text && html`<${ModelText} text=${turn.text} live=${live} />`}
      ${turn.refusal && html`<${LongText} text=${turn.refusal} live=${live} class="plain alert warning" />`}
      <${Some} items=${calls}>
        ${(call, at) => html`
          <${Call} call=${call} cutShort=${cutShort} anchor=${anchor && `${anchor}-k${at}`} odd=${odd?.(call, index)}>
            ${afterCall?.(call, turn)}
          <//>`}
      <//>
      ${silent && html`<p class="note">The reply was empty.</p>`}
      ${STOPS[turn.stop] && html`<p class="note warn"><${Icon} name="warning" /> ${STOPS[turn.stop]}</p>`}
      ${children}
    </section>`;
}
