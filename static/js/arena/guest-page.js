import { html, render } from "../../vendor/preact.js";
import { api } from "../api.js";
import { plural } from "../format.js";
import { ErrorAlert } from "../ui.js";
import { QueuedPair, StillRunning } from "./Battle.js";
import { useResource } from "./hooks.js";

function GuestPage({ path }) {
  const { value: queue, error, act } = useResource(path);
  const vote = (battle, winner) => act(() => api.post(path, { battle, winner }));
  return html`
    <header class="page-header">
      <div>
        <h1>Which answer is better?</h1>
        <p>Two AI models got the same prompt and tools. Pick the one that did what was asked.</p>
      </div>
    </header>
    ${queue?.status !== "voting" && html`<${ErrorAlert} error=${error} />`}
    ${queue?.status === "running" && html`<${StillRunning} />`}
    ${queue?.status === "voting" && html`<${QueuedPair} queue=${queue} error=${error} onVote=${vote} />`}
    ${queue?.status === "done" && html`
      <div class="card empty" role="status">
        <h2>${queue.total ? "Thank you" : "There is nothing to vote on"}</h2>
        ${queue.total > 0 && html`<p>You have cast ${plural(queue.voted, "vote")}, and there are no more pairs.</p>`}
      </div>`}`;
}

const app = document.getElementById("app");
render(html`<${GuestPage} path="/api/vote/${app.dataset.token}" />`, app);
