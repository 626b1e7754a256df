import { html } from "../../../vendor/preact.js";
import { clip } from "../../format.js";
import { ModelPicker } from "../../ModelPicker.js";
import { IconButton } from "../../ui.js";
import { withFields } from "../draft.js";
import { JsonInput, NumberInput, TextArea } from "./inputs.js";

/**
 * @template Value
 * @typedef {{value?: Value, onChange: (value: Value | undefined) => void, providers?: object[]}} InputProps
 */

/** @param {InputProps<string>} props */
export function ModelInput({ value, onChange, providers }) {
  if (!value)
    return html`<div class="row"><${ModelPicker} providers=${providers} label="Choose a model" onPick=${onChange} /></div>`;
  return html`
    <div class="row">
      <span class="chip">
        <span class="truncate" dir="auto">${value}</span>
        <${IconButton} icon="x" label="Remove ${value}" onClick=${() => onChange(undefined)} />
      </span>
    </div>`;
}

/** @param {InputProps<{model?: string, instructions?: string, max_messages?: number}>} props */
export function SimulatedUserInput({ value, onChange, providers }) {
  /** @param {string} name */
  const bindField = (name) => (/** @type {unknown} */ fieldValue) =>
    onChange(withFields(value, { [name]: fieldValue }));
  /** @param {string | undefined} model */
  const setModel = (model) =>
    onChange(model ? { model, instructions: "Continue until your request is fulfilled." } : undefined);
  return html`
    <${ModelInput} value=${value?.model} providers=${providers} onChange=${setModel} />
    ${
      value &&
      html`
      <label class="field">
        <span>Instructions</span>
        <${TextArea} value=${value.instructions} placeholder="Who the user is, and what they know and need" onChange=${bindField("instructions")} />
      </label>
      <label class="field">
        <span>Max messages</span>
        <${NumberInput} value=${value.max_messages} placeholder="5" onChange=${bindField("max_messages")} />
      </label>`
    }`;
}

/** @param {InputProps<import("./Steps.js").Step[]>} props */
export function StepExpectationsInput({ value: steps = [], onChange }) {
  /** @param {number} index */
  const bindExpectation = (index) => (/** @type {unknown} */ expect) =>
    onChange(steps.map((step, stepIndex) => (stepIndex === index ? { ...step, expect } : step)));
  return steps.map(
    (step, index) => html`
      <label class="field">
        <span class="muted" dir="auto">Step ${index + 1}: ${clip(step.prompt, 60)}</span>
        <${JsonInput} value=${step.expect} label="Step ${index + 1}" placeholder='[{"name": "get_order"}]' onChange=${bindExpectation(index)} />
      </label>`,
  );
}
