import { useLayoutEffect, useState } from "../../vendor/preact.js";

// Longer than the interval of a double tap, and shorter than the time to read two answers.
const LOCK_DURATION_MS = 400;

/**
 * Return true from the first render with a new `contentId` until the lock expires. Controls ignore
 * input meanwhile, because it is the second half of a double tap on the previous content.
 * @param {string} contentId
 * @returns {boolean}
 */
export function useInputLock(contentId) {
  const [unlockedId, setUnlockedId] = useState("");
  useLayoutEffect(() => {
    const timer = setTimeout(() => setUnlockedId(contentId), LOCK_DURATION_MS);
    return () => clearTimeout(timer);
  }, [contentId]);
  return unlockedId !== contentId;
}

let previousKey = "";

/**
 * Cancel a second consecutive Enter or Space while `isLocked`, since focus has moved to a new button.
 * @param {KeyboardEvent} event
 * @param {boolean} isLocked
 */
export function preventRepeatedActivation(event, isLocked) {
  if (isLocked && event.key === previousKey && ["Enter", " "].includes(event.key)) event.preventDefault();
  previousKey = event.key;
}
