// The environments that the user can run, each with its tools or the error of its import.
import { html } from "../../vendor/preact.js";
import { Entry, Section, useResource } from "../accounts/parts.js";
import { Traceback } from "../compare/results/SessionNotice.js";
import { plural } from "../format.js";
import { ErrorAlert } from "../ui.js";

/** @typedef {{name: string, auto_approve: boolean}} Environment */
/** @typedef {{value?: {tools: {name: string}[]}, error: (Error & {traceback?: string}) | null}} ToolsResource */

/** @param {{name: string}} props */
export function EnvironmentTools({ name }) {
  const { value, error } = /** @type {ToolsResource} */ (
    useResource(`/api/environments/${encodeURIComponent(name)}/tools`)
  );
  if (error) {
    return html`<${ErrorAlert} error=${error} />${error.traceback && html`<${Traceback} text=${error.traceback} />`}`;
  }
  if (!value) return html`<p class="row note" role="status"><span class="spinner"></span>Importing the class</p>`;
  const names = value.tools.map((tool) => tool.name);
  return html`<p class="small"><b>${plural(names.length, "tool")}:</b> <span class="muted">${names.join(", ")}</span></p>`;
}

/** @param {Environment} environment */
export const describeApproval = (environment) =>
  environment.auto_approve ? "Its calls run without approval." : "Its calls need approval.";

export function Environments() {
  const { value, error } = /** @type {{value?: {environments: Environment[]}, error: Error | null}} */ (
    useResource("/api/environments")
  );
  const environments = value?.environments ?? [];
  if (!environments.length) return html`<${ErrorAlert} error=${error} />`;
  return html`
    <${Section} title="Environments">
      ${environments.map(
        (environment) => html`
        <${Entry} key=${environment.name} title=${environment.name} detail=${describeApproval(environment)}>
          <${EnvironmentTools} name=${environment.name} />
        <//>`,
      )}
    <//>`;
}
