// A URL fragment names a column, turn, call or argument: c2-r1-t0-k0/from/city.
import { useEffect, useState } from "../../../vendor/preact.js";

export const anchorOf = ({ column, repeat }) => `c${column}${repeat ? `-r${repeat}` : ""}`;

function fragment() {
  try {
    return decodeURIComponent(location.hash.slice(1));
  } catch {
    return "";
  }
}

/** The element with this id, or the nearest one that is on the page and would hold it. */
function nearest(id) {
  const holder = id.includes("/") ? id.slice(0, id.lastIndexOf("/")) : id.replace(/-[tk]\d+$/, "");
  return document.getElementById(id) ?? (holder === id ? null : nearest(holder));
}

/** Brings the fragment's place into view, which the browser cannot do for what arrives later. */
export function useFragment(showTarget, run) {
  const [wanted, setWanted] = useState(fragment);
  useEffect(() => {
    const follow = () => setWanted(fragment());
    addEventListener("hashchange", follow);
    return () => removeEventListener("hashchange", follow);
  }, []);

  useEffect(() => {
    const [, column, repeat = 0, turn] = wanted.match(/^c(\d+)(?:-r(\d+))?(?:-t(\d+))?/) ?? [];
    if (!column || !run) return;
    showTarget({ column: Number(column), repeat: Number(repeat), turn: Number(turn) });
    const frame = requestAnimationFrame(() => {
      const element = run.status === "done" ? nearest(wanted) : document.getElementById(wanted);
      if (!element) return;
      element.scrollIntoView({ block: "nearest", inline: "nearest" });
      // Unlike a class, this outlives the element's next drawing.
      document.querySelector("[data-targeted]")?.removeAttribute("data-targeted");
      element.dataset.targeted = "";
      setWanted("");
    });
    return () => cancelAnimationFrame(frame);
  }, [wanted, run]);
}
