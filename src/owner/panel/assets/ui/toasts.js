// What came of the last action.

/** @import { Tone } from "./parts.js" */
import { h } from "preact";
import { prose } from "../format.js";
import { Store } from "../store.js";

/** @typedef {{ message: string, tone: Tone }} Outcome */

const shown = new Store(/** @type {Outcome | null} */ (null));

/** @param {Outcome | null} outcome */
export function toast(outcome) {
  shown.set(outcome);
  if (outcome) setTimeout(() => shown.value === outcome && shown.set(null), outcome.tone === "good" ? 5000 : 15_000);
}

export function Toasts() {
  const outcome = shown.use();
  return h("div", { class: "toasts", role: "status" }, outcome && h("p", { class: `toast ${outcome.tone}`, onClick: () => toast(null) }, prose(outcome.message)));
}
