import { html } from "../../vendor/preact.js";
import { Field } from "../ui.js";

export const lines = (text) => text.split("\n").map((line) => line.trim()).filter(Boolean);

export const numberOrNothing = (text) => (text ? Number(text) : undefined);

/** The headers as typed. `undefined` keeps the saved ones, which the page never has. */
export function readHeaders({ headers, drop_headers }) {
  if (!headers.trim()) return drop_headers ? {} : undefined;
  return Object.fromEntries(lines(headers).map((line, at) => {
    const colon = line.indexOf(":");
    if (colon < 1) throw new Error(`Write header ${at + 1} as Name: value.`);
    return [line.slice(0, colon).trim(), line.slice(colon + 1)];
  }));
}

/** A save replaces, so a new connection must not take a name that is in use. */
export function unusedName(name, taken) {
  if (taken.includes(name)) throw new Error(`You already have a connection called ${name}. Choose another name.`);
  return name;
}

export const NameField = ({ hint, ...rest }) => html`
  <${Field} label="Name" hint=${hint}>
    <input name="name" required maxlength="60" pattern="[A-Za-z0-9][A-Za-z0-9_.\\-]*" spellcheck=${false}
      title="Letters, digits, dots, hyphens and underscores" ...${rest} />
  <//>`;

export const SecretField = ({ label, hint, ...rest }) => html`
  <${Field} label=${label} hint=${hint}><input type="password" autocomplete="new-password" ...${rest} /><//>`;

export const HeadersField = ({ saved = [], example }) => html`
  <${Field} label="Headers" hint=${saved.length
    ? `Saved: ${saved.join(", ")}. What you type replaces them all. A new URL clears them.`
    : "One a line. They are encrypted, and never shown again."}>
    <textarea name="headers" class="mono" rows="2" spellcheck=${false} placeholder=${example}></textarea>
  <//>
  ${saved.length > 0 && html`<label class="check"><input type="checkbox" name="drop_headers" /> Remove the saved headers</label>`}`;
