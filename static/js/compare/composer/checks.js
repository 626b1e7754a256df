// The server reads and lints the draft as it is typed, with the code that a run uses.
import { api } from "../../api.js";
import { useLoad } from "../../hooks.js";
import { stringify } from "../../json.js";
import { specOf } from "../draft.js";
import { truncateAttachments } from "../transcript/messages.js";

const TYPING_PAUSE_MS = 200;
let last = {};

/** `{recognised, tools, spec}`, or an ApiError that says where the text is wrong. */
export async function readTools(text, signal) {
  if (!text.trim()) return { recognised: "", tools: [], spec: {} };
  if (last.text !== text) last = { text, paste: await api.post("/api/tools/read", { text }, { signal }) };
  return last.paste;
}

export function useChecks(draft) {
  const { toolsText, spec } = draft;
  const paste = useLoad((signal) => readTools(toolsText, signal), [toolsText], { delay: TYPING_PAUSE_MS });
  const tools = paste.value?.tools;
  const { prompt, title, ...settings } = truncateAttachments(spec);
  const lint = useLoad(
    async (signal) => tools && api.post("/api/lint", specOf({ spec: settings }, tools), { signal }),
    [tools, stringify(settings)],
    { delay: TYPING_PAUSE_MS / 2 },
  );
  const sound = tools && !paste.loading && !lint.loading && !lint.error;
  return { paste, lint, tools: tools ?? [], spec: sound ? specOf(draft, tools) : null };
}
