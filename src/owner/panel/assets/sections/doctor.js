// Fresh checks, local and from outside.

/** @import { Checkup } from "../types.js" */
import { perform } from "../api.js";
import { fill, h } from "../dom.js";
import { button, card, copyField, empty, findingList, list } from "../widgets.js";
import { mark, MARK_TONES, probeStage, stagePath } from "./stages.js";

export function doctor() {
  const result = h("div", { class: "stack", "aria-live": "polite" });
  const run = async () => {
    fill(result, empty("Checking. This can take 15 seconds."));
    try {
      fill(result, report(await perform("doctor")));
    } catch (error) {
      fill(result);
      throw error;
    }
  };
  const start = h("div", { class: "actions" }, button("Run doctor", run, { class: "primary" }));
  return [card("Doctor", "Checks this machine, and walks a hosted client's path from outside. It changes nothing.", start), result];
}

/** @param {Checkup} checkup */
function report({ findings, stages, checks, by_hand }) {
  return [
    card("Result", "", stages.length > 0 && stagePath(stages.map(probeStage)), findingList(findings), by_hand.length > 0 && copyField("See it by hand", by_hand.join("\n"), { block: true })),
    card("This machine", "", list(checks, "", (check) => ({ title: check.name, detail: check.detail, actions: mark(MARK_TONES[check.mark]) }))),
  ];
}
