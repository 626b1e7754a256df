import { html, render, useState } from "../../vendor/preact.js";
import { api } from "../api.js";
import { count, dollars } from "../format.js";
import { useAction } from "../hooks.js";
import { ErrorAlert, Field, Icon } from "../ui.js";
import { EnvironmentGrants } from "./EnvironmentGrants.js";
import { day, DeleteButton, Entry, FormDialog, Section, ShownOnce, useResource } from "./parts.js";

const loanPath = (member, provider) => `/api/members/${member.id}/loans/${encodeURIComponent(provider)}`;

function LoanForm({ member, loan, lendable, onSaved, onClose }) {
  async function save({ provider = loan.provider, daily_dollars, daily_requests }) {
    const budget = { daily_dollars: Number(daily_dollars), daily_requests: Number(daily_requests) };
    await api.put(loanPath(member, provider), budget);
    onSaved();
  }
  return html`
    <${FormDialog} title="Share ${loan.provider ?? "a connection"} with ${member.username}" action="Share"
      onSubmit=${save} onClose=${onClose}>
      <p class="muted">They can use its models. They never see its key or its URL.</p>
      ${!loan.provider && html`
        <${Field} label="Connection">
          <select name="provider" autofocus>${lendable.map((name) => html`<option>${name}</option>`)}</select>
        <//>`}
      <div class="pair">
        <${Field} label="Dollars a day" hint="A day ends at 00:00 UTC.">
          <input name="daily_dollars" type="number" min="0" step="0.01" required defaultValue=${loan.daily_dollars ?? 5} />
        <//>
        <${Field} label="Requests a day" hint="For models with no known price.">
          <input name="daily_requests" type="number" min="0" required defaultValue=${loan.daily_requests ?? 200} />
        <//>
      </div>
    <//>`;
}

const Loan = ({ member, loan, onEdit, reload }) => html`
  <div class="loan">
    <code>${loan.provider}</code>
    <span class="muted small">
      Today: ${dollars(loan.spent_dollars)} of ${dollars(loan.daily_dollars)}${" · "}
      ${count(loan.spent_requests)} of ${count(loan.daily_requests)} unpriced requests
    </span>
    <span class="spacer"></span>
    <button class="button small" onClick=${onEdit}>Change budget</button>
    <${DeleteButton} label="Revoke" name=${loan.provider} path=${loanPath(member, loan.provider)} onDone=${reload}>
      ${member.username} can send no more requests on it. Their runs stay.
    <//>
  </div>`;

function Member({ member, lendable, environments, onLink, reload }) {
  const [loan, setLoan] = useState(null);
  const path = `/api/members/${member.id}`;
  const [reset, { error }] = useAction(async () => onLink(await api.post(`${path}/password-link`)));
  const unlent = lendable.filter((name) => !member.loans.some(({ provider }) => provider === name));
  const actions = html`
    <button class="button small" disabled=${!unlent.length} onClick=${() => setLoan({})}
      title=${unlent.length ? undefined : "You have no other connection to share."}>Share a connection</button>
    <button class="button small" onClick=${() => reset()}>Password link</button>
    <${DeleteButton} label="Remove" name=${member.username} path=${path} onDone=${reload}>
      They are signed out at once. Their runs, shared links, connections and tokens are deleted for good.
    <//>`;
  function saved() {
    setLoan(null);
    reload();
  }
  return html`
    <${Entry} title=${member.username} detail="Joined ${day(member.joined)}" actions=${actions}>
      ${member.loans.map((each) => html`
        <${Loan} key=${each.provider} member=${member} loan=${each} reload=${reload} onEdit=${() => setLoan(each)} />`)}
      <${EnvironmentGrants} member=${member} environments=${environments} reload=${reload} />
      <${ErrorAlert} error=${error} />
      ${loan && html`
        <${LoanForm} member=${member} loan=${loan} lendable=${unlent} onSaved=${saved} onClose=${() => setLoan(null)} />`}
    <//>`;
}

function Invitation({ invitation, reload }) {
  const name = invitation.member ? `Password link for ${invitation.member}` : invitation.note || "Invitation";
  const actions = html`
    <${DeleteButton} label="Revoke" name=${name} path="/api/invitations/${invitation.id}" onDone=${reload}>
      The link stops working.
    <//>`;
  return html`<${Entry} title=${name} detail="Expires ${day(invitation.expires)}" actions=${actions} />`;
}

function Team() {
  const { value: team, error, reload } = useResource("/api/team");
  const [inviting, setInviting] = useState(false);
  const [link, setLink] = useState(null);
  function show({ url }) {
    setInviting(false);
    setLink(url);
    reload();
  }
  if (!team) return html`<${ErrorAlert} error=${error} />`;
  const invite = html`
    <button class="button small primary" onClick=${() => setInviting(true)}><${Icon} name="plus" />Invite</button>`;
  return html`
    <${Section} title="Members" action=${invite} empty="So far it is only you. Invite someone with a link.">
      ${team.members.map((member) => html`
        <${Member} key=${member.id} member=${member} lendable=${team.lendable} environments=${team.environments} onLink=${show} reload=${reload} />`)}
    <//>
    ${team.invitations.length > 0 && html`
      <${Section} title="Unused links">
        ${team.invitations.map((each) => html`<${Invitation} key=${each.id} invitation=${each} reload=${reload} />`)}
      <//>`}
    ${inviting && html`
      <${FormDialog} title="Invite a member" action="Create link" onClose=${() => setInviting(false)}
        onSubmit=${async (fields) => show(await api.post("/api/invitations", fields))}>
        <${Field} label="Who is it for?" hint="Optional. Only you see this."><input name="note" autofocus maxlength="100" /><//>
      <//>`}
    ${link && html`
      <${ShownOnce} title="Link to send" secret=${link} onClose=${() => setLink(null)}>
        It works once, within seven days.
        ${/^(localhost|127\.0\.0\.1|\[::1\])$/.test(new URL(link).hostname) && html`
          ${" "}<b>This URL works on this computer only.</b> To let others in, start the server with${" "}
          <code>--host</code> and set <code>SIDECALL_PUBLIC_URL</code>.`}
      <//>`}`;
}

render(html`<${Team} />`, document.getElementById("app"));
