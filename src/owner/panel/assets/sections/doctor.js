// Fresh checks, local and from outside.

/** @import { Checkup } from "../types.js" */
import { h } from "preact";
import { useState } from "preact/hooks";
import { perform } from "../api.js";
import { prose } from "../format.js";
import { button, copyField } from "../ui/controls.js";
import { list } from "../ui/list.js";
import { actions, card } from "../ui/parts.js";
import { EDGE_NAMES } from "./edge-form.js";
import { mark, MARK_TONES, probeStage, stagePath } from "./stages.js";
import { findingList } from "./state.js";

export const doctor = () => h(Doctor, {});

function Doctor() {
  const [checkup, setCheckup] = useState(/** @type {Checkup | null} */ (null));
  const run = async () => {
    setCheckup(null);
    setCheckup(await perform("doctor"));
  };
  const about = "Checks this machine, and walks a hosted client's path from outside. It changes nothing, and can take 15 seconds.";
  return [card("Doctor", about, actions(button("Run doctor", run, { class: "primary" }))), checkup && report(checkup)];
}

/** @param {Checkup} checkup */
function report({ findings, checks, edge, stages, by_hand, added_edges }) {
  const probed = [{ kind: edge.kind, stages, by_hand }, ...added_edges].filter(({ stages }) => stages.length);
  return [
    card("Result", "", findingList(findings)),
    probed.map(({ kind, stages, by_hand }) => card(EDGE_NAMES[kind], "", stagePath(stages.map(probeStage)), by_hand.length > 0 && copyField("See it by hand", by_hand.join("\n"), { block: true }))),
    card("This machine", "", list(checks, "", (check) => ({ key: check.name, title: [mark(MARK_TONES[check.mark]), check.name], detail: prose(check.detail) }))),
  ];
}
