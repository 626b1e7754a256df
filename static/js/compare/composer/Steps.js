import { html } from "../../../vendor/preact.js";
import { Icon, IconButton } from "../../ui.js";

/**
 * @typedef {{prompt: string, expect?: unknown}} Step
 * @typedef {{prompt?: string, steps?: Step[], simulated_user?: object}} Script
 */

const MAX_STEPS = 100;

/** @param {Script} spec */
export const getOpeningPrompt = (spec) => spec.steps?.[0]?.prompt ?? spec.prompt;

/**
 * Returns the spec fields that replace the prompt at `index`.
 * @param {Script} spec
 * @param {number} index
 * @param {string} prompt
 */
export const setPrompt = ({ steps }, index, prompt) =>
  steps?.length
    ? { steps: steps.map((step, stepIndex) => (stepIndex === index ? { ...step, prompt } : step)) }
    : { prompt: prompt || undefined };

/**
 * Returns the spec fields for `steps`. A single step without an expectation is a plain prompt.
 * @param {Step[]} steps
 */
export const toScriptFields = (steps) =>
  steps.length > 1 || steps[0]?.expect != null
    ? { prompt: undefined, steps }
    : { prompt: steps[0]?.prompt || undefined, steps: undefined };

/** @param {{spec: Script, onChange: (fields: Script) => void}} props */
export function AddStepButton({ spec, onChange }) {
  const steps = spec.steps?.length ? spec.steps : [{ prompt: spec.prompt ?? "" }];
  if (!steps.at(-1)?.prompt || spec.simulated_user || steps.length >= MAX_STEPS) return null;
  function addStep() {
    onChange(toScriptFields([...steps, { prompt: "" }]));
    requestAnimationFrame(() => document.getElementById(`step-${steps.length}`)?.focus());
  }
  return html`
    <button type="button" class="button quiet small" aria-label="Add a step" title="A message to send after the model has replied" onClick=${addStep}>
      <${Icon} name="plus" />Step
    </button>`;
}

/**
 * The steps after the first, which is in the prompt's field.
 * @param {{spec: Script, onChange: (fields: Script) => void, onRemove: (fields: Script) => void}} props
 */
export function LaterSteps({ spec, onChange, onRemove }) {
  const steps = spec.steps ?? [];
  if (steps.length < 2) return null;
  /** @param {Step} step @param {number} index */
  const renderStep = (step, index) => html`
    <div class="step">
      <label class="caption" for="step-${index}">Step ${index + 1}</label>
      <textarea id="step-${index}" dir="auto" rows="1" placeholder="Sent after the reply to step ${index}" value=${step.prompt}
        onInput=${(/** @type {{target: HTMLTextAreaElement}} */ { target }) => onChange(setPrompt(spec, index, target.value))}></textarea>
      <${IconButton} icon="x" label="Remove step ${index + 1}"
        onClick=${() => onRemove(toScriptFields(steps.filter((_, stepIndex) => stepIndex !== index)))} />
    </div>`;
  return html`<div class="later-steps">${steps.map(renderStep).slice(1)}</div>`;
}
