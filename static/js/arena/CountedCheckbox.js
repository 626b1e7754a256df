import { html, useEffect, useRef, useState } from "../../vendor/preact.js";
import { api } from "../api.js";

/**
 * Shows and sets whether a source's votes count. It shows a requested value only until the server
 * has answered: a failure restores `source.counted`, and so does each reload of `source`.
 * @param {object} props
 * @param {number} props.sourceId
 * @param {{counted: boolean}} props.source The stored state, as a new object after each reload.
 * @param {string} [props.label]
 * @param {(error: unknown) => void} props.onSettled Reloads `source`. `error` is null on success.
 */
export function CountedCheckbox({ sourceId, source, label, onSettled }) {
  const [requestedValue, setRequestedValue] = useState(/** @type {boolean | null} */ (null));
  const requests = useRef({ pendingCount: 0, last: Promise.resolve() }).current;
  useEffect(() => {
    if (requests.pendingCount === 0) setRequestedValue(null);
  }, [source]);

  /** @param {boolean} counted */
  async function saveValue(counted) {
    const error = await api.patch(`/api/arena/sources/${sourceId}`, { counted }).then(
      () => null,
      (/** @type {unknown} */ reason) => reason,
    );
    requests.pendingCount -= 1;
    if (error && requests.pendingCount === 0) setRequestedValue(null);
    onSettled(error);
  }

  /** @param {{target: HTMLInputElement}} event */
  function handleChange({ target: { checked } }) {
    setRequestedValue(checked);
    requests.pendingCount += 1;
    // Requests are sent in sequence, so that the last click is the one that is stored.
    requests.last = requests.last.then(() => saveValue(checked));
  }

  return html`
    <input type="checkbox" checked=${requestedValue ?? source.counted} aria-label=${label} onChange=${handleChange} />`;
}
