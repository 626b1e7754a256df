// A draft is `{toolsText, spec}`: the editor's text, and the rest of the spec with each model as
// a column object. The prompt's images and files are in `spec.attachments`.
import { isObject, parse, pretty, stringify } from "../json.js";
import { AttachmentStore, isMissing } from "./transcript/attachment-store.js";
import { extractAttachments, getAttachmentUrl, listAttachments, mergeAttachments } from "./transcript/messages.js";

/** The key under which a field keeps text that is not JSON yet. */
export const UNPARSED = "\uFDD1";

export const asColumn = (model) => (typeof model === "string" ? { model } : model);
export const same = (a, b) => a === b || stringify(a) === stringify(b);

const listMcpServers = (spec) => [...new Set(spec.mcp?.map((source) => source.server))];
export const listExecutorNames = (spec) => [...listMcpServers(spec), ...(spec.environment ? [spec.environment.name] : [])];

export function draftOf({ tools, models = [], ...spec }) {
  return { toolsText: tools?.length ? pretty(tools) : "", spec: { ...extractAttachments(spec), models: models.map(asColumn) } };
}

/** A copy with these fields set, and without those that are undefined. */
export const withFields = (object, fields) =>
  Object.fromEntries(Object.entries({ ...object, ...fields }).filter(([, value]) => value !== undefined));

export const changed = (draft, fields) => ({ ...draft, spec: withFields(draft.spec, fields) });

function validateHistory(spec) {
  const createError = (message) => Object.assign(new Error(message), { pointer: "/messages" });
  if (spec.messages?.[UNPARSED]) throw createError("The history is not valid JSON.");
  if (listAttachments(spec).map(getAttachmentUrl).some(isMissing)) {
    throw createError("An attachment is no longer stored in this browser. Remove it, or attach it again.");
  }
}

function refuseUnparsed(fields) {
  for (const [name, value] of Object.entries(fields)) {
    if (!isObject(value)) continue;
    if (UNPARSED in value) throw new Error(`Under Options, “${value.label ?? name}” is not valid JSON.`);
    if (name === "features") refuseUnparsed(value);
  }
}

/** What to send, given the tools that the server read in the draft's text. */
export function specOf({ spec }, tools) {
  validateHistory(spec);
  [spec, ...spec.models, ...(spec.steps ?? [])].forEach(refuseUnparsed);
  const names = new Set(tools.map((tool) => tool.name));
  // A tool that was deleted from the editor no longer comes from its MCP server.
  const mcp = spec.mcp
    ?.map((source) => withFields(source, { tools: source.tools?.filter((name) => names.has(name)) }))
    .filter((source) => source.tools?.length !== 0);
  const environmentTools = spec.environment?.tools?.filter((name) => names.has(name));
  const environment = spec.environment && environmentTools?.length !== 0 ? withFields(spec.environment, { tools: environmentTools }) : undefined;
  // A step that was added but not written yet is not sent.
  const steps = spec.steps?.filter((step) => step.prompt.trim() || step.expect != null);
  return withFields(mergeAttachments(spec), { tools, steps: steps?.length ? steps : undefined, environment, mcp: mcp?.length ? mcp : undefined });
}

/** For each column that ran, whether the draft now asks it something else. */
export function staleColumns(ran, draft) {
  const shared = ({ models, title, ...rest }) => Object.entries(rest).sort(([a], [b]) => a.localeCompare(b));
  const edited = ran.toolsText !== draft.toolsText || !same(shared(ran.spec), shared(draft.spec));
  return ran.spec.models.map((column) => edited || !draft.spec.models.some((each) => same(each, column)));
}

/** Each tab keeps a draft for each run that it has open, and the browser keeps the latest of all. */
export class DraftStore {
  constructor(user) {
    this.latestKey = `sidecall:draft:${user}`;
    this.attachments = new AttachmentStore(this.latestKey);
  }

  /** Must finish before `inTab` or `latest` is called. */
  async loadAttachments(runId) {
    const texts = [sessionStorage.getItem(this.#tabKey(runId)), localStorage.getItem(this.latestKey)];
    await this.attachments.load(texts.filter(Boolean));
    this.attachments.deleteExpired().catch(console.warn);
  }

  #tabKey = (runId) => `${this.latestKey}:${runId ?? "new"}`;

  inTab(runId) {
    return this.attachments.resolveReferences(parse(sessionStorage.getItem(this.#tabKey(runId)) ?? "null"));
  }

  latest() {
    return this.attachments.resolveReferences(parse(localStorage.getItem(this.latestKey) ?? "null"));
  }

  forget(runId) {
    sessionStorage.removeItem(this.#tabKey(runId));
  }

  /** False when the browser has no room for it. */
  keep(runId, { defaults, ...state }) {
    const { draft, ran, undo } = this.attachments.replaceWithReferences(state);
    const write = () => {
      localStorage.setItem(this.latestKey, stringify({ draft, defaults }));
      sessionStorage.setItem(this.#tabKey(runId), stringify({ draft, ran, undo, defaults }));
      return true;
    };
    try {
      return write();
    } catch {
      // Other runs' drafts make way, and an older copy of this one must not come back.
      sessionStorage.clear();
      localStorage.removeItem(this.latestKey);
    }
    try {
      return write();
    } catch {
      return false;
    }
  }
}
