import { html, useState } from "../../vendor/preact.js";
import { DeleteButton, Entry, FormDialog, Section, useResource } from "../accounts/parts.js";
import { api } from "../api.js";
import { ErrorAlert, Field, Icon } from "../ui.js";
import { Checked, TestButton, useChecks } from "./Checked.js";
import { HeadersField, NameField, numberOrNothing, readHeaders, unusedName } from "./fields.js";

function McpForm({ server, taken, onSaved, onClose }) {
  async function save(form) {
    const name = server.name ?? unusedName(form.name, taken);
    const draft = { url: form.url || undefined, headers: readHeaders(form), timeout: numberOrNothing(form.timeout),
      isolate_lanes: Boolean(form.isolate_lanes) };
    await api.put(`/api/mcp/${name}`, draft);
    onSaved(name);
  }
  return html`
    <${FormDialog} title=${server.name ? `Edit ${server.name}` : "Add an MCP server"} action="Save and test"
      onSubmit=${save} onClose=${onClose}>
      ${!server.name && html`<${NameField} autofocus placeholder="docs" />`}
      <${Field} label="URL" hint=${server.name
        ? `Leave it empty to keep the saved URL on ${server.host}.`
        : "Streamable HTTP. It is encrypted, since many URLs contain a secret."}>
        <input name="url" inputmode="url" spellcheck=${false} required=${!server.name} placeholder="https://mcp.example.com/mcp" />
      <//>
      <${HeadersField} saved=${server.headers} example="Authorization: Bearer …" />
      <${Field} label="Seconds a call may take">
        <input name="timeout" type="number" step="any" placeholder="60" defaultValue=${server.timeout} />
      <//>
      <label class="check">
        <input type="checkbox" name="isolate_lanes" defaultChecked=${server.isolate_lanes} /> Give each lane its own session
      </label>
      <p class="note">Every lane then runs its own calls, so a side effect happens once for each lane. It applies to new runs.</p>
    <//>`;
}

export function McpServers() {
  const { value, error, reload } = useResource("/api/mcp");
  const [editing, setEditing] = useState(null);
  const [outcomes, check] = useChecks(async (name) =>
    (await api.get(`/api/mcp/${name}/tools`)).tools.map((tool) => tool.name));
  if (!value) return html`<${ErrorAlert} error=${error} />`;

  function saved(name) {
    setEditing(null);
    reload();
    check(name);
  }
  const actions = (server) => html`
    <${TestButton} name=${server.name} outcome=${outcomes.get(server.name)} onClick=${() => check(server.name)} />
    ${server.source === "saved" && html`
      <button class="button small" aria-label="Edit ${server.name}" onClick=${() => setEditing(server)}>Edit</button>
      <${DeleteButton} label="Remove" name=${server.name} path="/api/mcp/${server.name}" onDone=${reload}>
        Its URL and headers are deleted. Saved runs stay.
      <//>`}`;
  const add = html`<button class="button small" onClick=${() => setEditing({})}><${Icon} name="plus" />Add a server</button>`;
  return html`
    <${Section} title="MCP servers" action=${add} empty="Connect one to import its tools, and to let models really call them.">
      ${value.servers.map((server) => html`
        <${Entry} key=${server.name} title=${server.name} detail=${server.host ?? "From providers.toml"} actions=${actions(server)}>
          <${Checked} outcome=${outcomes.get(server.name)} noun="tool" />
        <//>`)}
    <//>
    ${editing && html`
      <${McpForm} server=${editing} taken=${value.servers.map(({ name }) => name)} onSaved=${saved} onClose=${() => setEditing(null)} />`}`;
}
