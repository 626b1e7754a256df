import { html, render, useState } from "../../vendor/preact.js";
import { api } from "../api.js";
import { ErrorAlert, Icon } from "../ui.js";
import { Bar, CHOICES, QueuedPair, StillRunning } from "./Battle.js";
import { useResource } from "./hooks.js";
import { LinksDialog } from "./LinksDialog.js";

const said = (winner) => CHOICES.find((choice) => choice.winner === winner).label;

const Results = ({ results }) => html`
  <div class="card flush table-wrap">
    <table class="table results">
      <thead><tr><th>A</th><th>B</th><th>Your vote</th><th>Guests</th><td></td></tr></thead>
      <tbody>
        ${results.map(({ sides, winner, unrated, guests, url }) => html`
          <tr>
            ${["a", "b"].map((side) => html`
              <td dir="auto" class=${winner === side ? "won" : ""}>${sides[side].label} ${winner === side && html`<${Icon} name="check" />`}</td>`)}
            <td>${said(winner)} <span class="badge ${unrated ? "" : "good"}" title=${unrated}>${unrated ? "not rated" : "rated"}</span></td>
            <td class="muted">${Object.entries(guests).map(([each, votes]) => `${said(each)}: ${votes}`).join(" · ") || "none"}</td>
            <td><a href=${url}>See the pair</a></td>
          </tr>`)}
      </tbody>
    </table>
  </div>
  ${[...new Set(results.map((result) => result.unrated))].filter(Boolean).map((why) => html`
    <p class="muted">Not rated: ${why}</p>`)}`;

const Done = ({ queue, error }) => html`
  ${queue.total
    ? html`<${Results} results=${queue.results} />`
    : html`
      <div class="card empty">
        <h2>There is nothing to vote on</h2>
        <p>${queue.reason}</p>
      </div>`}
  <${Bar} step="done" label="What next" error=${error}>
    <div class="outcome" role="status">${queue.total > 0 && "You have voted on every pair."}</div>
    ${queue.run && html`<a class="button large primary" data-first href=${queue.run}>Open the full run</a>`}
    <a class="button large" href="/leaderboard">Leaderboard</a>
  <//>`;

function QueuePage({ path }) {
  const { value: queue, error, act } = useResource(path);
  const [inviting, setInviting] = useState(location.hash === "#links");
  if (!queue) return html`<${ErrorAlert} error=${error} />`;

  const vote = (battle, winner) => act(async () => {
    await api.post(`/api/battles/${battle}/vote`, { winner });
    return api.get(path);
  });
  const showNames = () =>
    confirm("Show the names now? Your votes so far count, but your later ones will not be rated.") &&
    act(async () => {
      const revealed = await api.post(`${path}/reveal`);
      location.assign(revealed.run);
      return revealed;
    });
  return html`
    <header class="page-header">
      <div><h1>${queue.status === "done" ? "Your votes" : "Which answer is better?"}</h1><p dir="auto">${queue.title}</p></div>
      <div class="row">
        ${queue.blind && html`<button type="button" class="button quiet" onClick=${showNames}>Show the names now</button>`}
        ${queue.total > 0 && html`
          <button type="button" class="button" onClick=${() => setInviting(true)}><${Icon} name="link" /> Invite guests</button>`}
      </div>
    </header>
    ${queue.status === "running" && html`<${ErrorAlert} error=${error} />`}
    ${queue.status === "voting" && !queue.blind && html`
      <p class="alert">You have seen these answers with their model names, so your votes are stored but not rated. Guests' votes are rated.</p>`}
    ${queue.status === "running" && html`
      <${StillRunning}>
        <button type="button" class="button" onClick=${() => act(() => api.post(`${path}/cancel`))}>Stop the rest</button>
      <//>`}
    ${queue.status === "voting" && html`<${QueuedPair} queue=${queue} error=${error} onVote=${vote} />`}
    ${queue.status === "done" && html`<${Done} queue=${queue} error=${error} />`}
    ${inviting && html`<${LinksDialog} queue=${queue} onClose=${() => setInviting(false)} />`}`;
}

const app = document.getElementById("app");
render(html`<${QueuePage} path="/api/queues/${app.dataset.queue}" />`, app);
