import { html, render, useState } from "../../vendor/preact.js";
import { DeleteButton, Entry, Section, useResource } from "../accounts/parts.js";
import { api } from "../api.js";
import { count, dollars, plural } from "../format.js";
import { useAction } from "../hooks.js";
import { ErrorAlert } from "../ui.js";
import { Checked, TestButton, useChecks } from "./Checked.js";
import { ConnectionForm } from "./ConnectionForm.js";
import { Environments } from "./Environments.js";
import { McpServers } from "./Mcp.js";

const SOURCES = { file: "providers.toml", environment: "environment", lent: "shared with you" };

function describe({ loan, dialect, address, credential, key_env, models }) {
  if (loan) {
    const requests = `${count(loan.spent_requests)} of ${count(loan.daily_requests)} unpriced requests`;
    return `Today: ${dollars(loan.spent_dollars)} of ${dollars(loan.daily_dollars)} · ${requests}`;
  }
  const key = key_env ? `key from ${key_env}` : { key: "key saved", aws: "AWS credentials" }[credential];
  return [address, dialect, key ?? "no key", models.length && plural(models.length, "model")].filter(Boolean).join(" · ");
}

function Connection({ connection, outcome, onTest, onEdit, loading, reload }) {
  const { name, title, source, problem } = connection;
  const heading = html`
    ${title}${title !== name && html`<code class="muted">${name}</code>`}
    ${SOURCES[source] && html`<span class="badge">${SOURCES[source]}</span>`}`;
  const actions = html`
    ${source !== "lent" && html`<${TestButton} name=${name} outcome=${outcome} onClick=${onTest} />`}
    ${source === "saved" && html`
      <button class="button small" aria-label="Edit ${name}" disabled=${loading} onClick=${onEdit}>Edit</button>
      <${DeleteButton} label="Remove" name=${name} path="/api/providers/${name}" onDone=${reload}>
        Its key is deleted, and members lose access to it. Saved runs stay.
      <//>`}`;
  return html`
    <${Entry} title=${heading} detail=${describe(connection)} actions=${actions}>
      ${problem && !outcome?.error && html`<p class="alert warning">${problem}</p>`}
      <${Checked} outcome=${outcome} noun="model"><a href="/">Compare models</a><//>
    <//>`;
}

const Demo = () => html`
  <${Entry} title=${html`Demo<code class="muted">demo</code><span class="badge">simulated</span>`}
    detail="Built in. It makes calls from your schema by rule, uses no network and is never rated." />`;

function OllamaButton({ onConnected }) {
  const [connect, { busy, error }] = useAction(async () => {
    await api.post("/api/providers/ollama/connect");
    onConnected("ollama");
  });
  return html`
    <div class="row">
      <button class="button" disabled=${busy} onClick=${() => connect()}>Connect Ollama</button>
      <span class="hint">Free and local. It needs Ollama running where Sidecall runs.</span>
    </div>
    <${ErrorAlert} error=${error} />`;
}

function Presets({ overview, onChoose, onConnected }) {
  const tile = (preset) => html`
    <button class="preset" onClick=${() => onChoose(preset)}>
      <b>${preset.title}</b>
      <span class="hint truncate">${preset.base_url.split("/")[2]}</span>
    </button>`;
  const hasOllama = overview.connections.some(({ name, source }) => name === "ollama" && source !== "environment");
  return html`
    <section class="card stack">
      <h2>Add a provider</h2>
      ${overview.private_addresses && !hasOllama && html`<${OllamaButton} onConnected=${onConnected} />`}
      <h3>With a key</h3>
      <div class="grid presets">${overview.presets.filter(({ local }) => !local).map(tile)}</div>
      <h3>Your own server</h3>
      <div class="grid presets">
        ${overview.presets.filter(({ local }) => local).map(tile)}
        <button class="preset" onClick=${() => onChoose(undefined)}>
          <b>Any compatible server</b><span class="hint">${plural(overview.dialects.length, "wire format")}</span>
        </button>
      </div>
      ${!overview.private_addresses && html`<p class="hint">Your connections can reach public IP addresses only.</p>`}
    </section>`;
}

function Providers() {
  const { value: overview, error, loading, reload } = useResource("/api/providers");
  const [editing, setEditing] = useState(null);
  const [outcomes, check] = useChecks(async (name) =>
    (await api.post(`/api/providers/${name}/test`).finally(reload)).models);
  if (!overview) return html`<${ErrorAlert} error=${error} />`;

  function saved(name) {
    setEditing(null);
    reload();
    check(name);
    scrollTo(0, 0);
  }
  const edit = (connection) =>
    setEditing({ connection, preset: overview.presets.find(({ name }) => name === connection.options.preset) });
  const connections = overview.connections.map((connection) => html`
    <${Connection} key=${connection.name} connection=${connection} outcome=${outcomes.get(connection.name)}
      onTest=${() => check(connection.name)} onEdit=${() => edit(connection)} loading=${loading} reload=${reload} />`);
  return html`
    ${overview.problem && html`<p class="alert error" role="alert">${overview.problem}</p>`}
    <${Section} title="Your connections">${[...connections, html`<${Demo} key="demo" />`]}<//>
    <${Presets} overview=${overview} onChoose=${(preset) => setEditing({ preset })} onConnected=${saved} />
    <${McpServers} />
    <${Environments} />
    ${overview.file && html`
      <p class="hint">
        A vendor's usual variable, such as <code>OPENAI_API_KEY</code>, switches its provider on.
        Connections, environments, and MCP servers that run as a command, can be written in <code>${overview.file}</code>.
      </p>`}
    ${editing && html`<${ConnectionForm} ...${editing} overview=${overview} onSaved=${saved} onClose=${() => setEditing(null)} />`}`;
}

render(html`<${Providers} />`, document.getElementById("app"));
