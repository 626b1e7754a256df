import { useEffect, useMemo } from "../vendor/preact.js";

// `crypto.randomUUID` is unavailable over plain HTTP.
const generateKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

/**
 * An `Idempotency-Key` for one control. Requests with the same `key`, path and body execute once.
 * Call `renew` after a success if the page stays open, so that the action can be repeated.
 * @returns {{key: string, renew: () => void}}
 */
export function useIdempotencyKey() {
  const state = useMemo(() => {
    const initialState = {
      key: generateKey(),
      renew() {
        initialState.key = generateKey();
      },
    };
    return initialState;
  }, []);
  useEffect(() => {
    // A page that is restored from the back/forward cache is a new visit.
    /** @param {PageTransitionEvent} event */
    const onPageShow = (event) => event.persisted && state.renew();
    addEventListener("pageshow", onPageShow);
    return () => removeEventListener("pageshow", onPageShow);
  }, [state]);
  return state;
}
