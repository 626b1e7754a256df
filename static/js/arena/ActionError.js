import { html, useEffect, useRef } from "../../vendor/preact.js";
import { ErrorAlert } from "../ui.js";

/**
 * An `ErrorAlert` that scrolls into view, for an action whose control can be far from it.
 * @param {{error?: Error | null}} props
 */
export function ActionError({ error }) {
  const container = useRef(/** @type {HTMLElement | null} */ (null));
  useEffect(() => {
    container.current?.scrollIntoView({ block: "nearest" });
  }, [error]);
  return error && html`<div style="scroll-margin-block: 72px" ref=${container}><${ErrorAlert} error=${error} /></div>`;
}
