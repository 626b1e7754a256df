import { html, render } from "../../vendor/preact.js";
import { setServerTime } from "../clock.js";
import { pageData } from "../json.js";
import { ComparePage } from "./ComparePage.js";
import { DraftStore } from "./draft.js";

// Going back or forward to another run loads it afresh, with the draft that this tab kept for it.
addEventListener("popstate", () => {
  if (location.pathname !== document.body.dataset.path) location.reload();
});
document.body.dataset.path = location.pathname;

const page = pageData("page-data");
setServerTime(page.now);
const store = new DraftStore(page.user);
await store.loadAttachments(page.run?.id);
render(html`<${ComparePage} page=${page} store=${store} />`, document.getElementById("app"));
