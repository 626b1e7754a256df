import { useEffect, useLayoutEffect, useRef, useState } from "../vendor/preact.js";

/** `[start, {busy, error, dismiss}]` for something that the user sets off and that may be refused. */
export function useAction(action) {
  const [state, setState] = useState({ busy: false, error: null });
  const isPending = useRef(false);
  async function start(...values) {
    if (isPending.current) return;
    isPending.current = true;
    setState({ busy: true, error: null });
    try {
      const result = await action(...values);
      setState({ busy: false, error: null });
      return result;
    } catch (error) {
      setState({ busy: false, error });
    } finally {
      isPending.current = false;
    }
  }
  return [start, { ...state, dismiss: () => setState((now) => ({ ...now, error: null })) }];
}

/** `{value, error, loading}` of `load(signal)`. The last answer stays while the next one loads. */
export function useLoad(load, inputs, { delay = 0 } = {}) {
  const [state, setState] = useState({ value: undefined, error: null, inputs: null });
  useEffect(() => {
    const control = new AbortController();
    const timer = setTimeout(async () => {
      let outcome;
      try {
        outcome = { value: await load(control.signal), error: null };
      } catch (error) {
        outcome = { value: undefined, error };
      }
      if (!control.signal.aborted) setState({ ...outcome, inputs });
    }, state.inputs ? delay : 0);
    return () => {
      clearTimeout(timer);
      control.abort();
    };
  }, inputs);
  const loading = !state.inputs || inputs.some((each, at) => !Object.is(each, state.inputs[at]));
  return { value: state.value, error: state.error, loading };
}

/** Handlers by key, as in `{j: next, "Mod+Enter": run}`. Plain keys rest while the user types. */
export function useKeys(handlers) {
  const latest = useRef();
  latest.current = handlers;
  useLayoutEffect(() => {
    function onKey(event) {
      if (event.altKey || event.isComposing || event.defaultPrevented) return;
      if (document.querySelector("dialog[open]")) return;
      const modified = event.ctrlKey || event.metaKey;
      const typing = event.target.closest("input, textarea, select, [contenteditable]");
      const handler = latest.current[modified ? `Mod+${event.key}` : event.key];
      if (!handler || (typing && !modified)) return;
      event.preventDefault();
      handler(event);
    }
    document.addEventListener("keydown", onKey);
    return () => document.removeEventListener("keydown", onKey);
  }, []);
}
