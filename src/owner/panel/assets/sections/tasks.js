// Commands that outlasted their call.

/** @import { Task } from "../types.js" */
import { perform } from "../api.js";
import { h } from "../dom.js";
import { when } from "../format.js";
import { live } from "../live.js";
import { badge, button, card, dialog, empty, list } from "../widgets.js";

export function tasks() {
  return card(
    "Tasks",
    "A command becomes a task when it outlasts its call, or is started in the background.",
    live(
      () => perform("tasks.list"),
      ({ tasks }) => list(tasks, "No tasks yet.", describe),
    ),
  );
}

/** @param {Task} task */
function describe({ id, command, cwd, started, ending, state }) {
  const output = () => live(() => perform("tasks.show", { id }), ({ output }) => (output ? h("pre", {}, output) : empty("No output.")));
  return {
    title: [h("code", {}, command), progress(ending)],
    detail: [when(started), ending && ` · ${state}`, cwd && ` · ${cwd}`],
    actions: [
      button("Output", async () => dialog(`End of the output of ${id}`, output, { wide: true }), { "aria-label": `Output of ${id}` }),
      !ending && button("Cancel", () => perform("tasks.cancel", { id }), { class: "danger", "aria-label": `Cancel ${id}` }),
    ],
  };
}

/** @param {Task["ending"]} ending */
function progress(ending) {
  if (!ending) return badge("Running", "warn");
  if ("success" in ending.outcome && ending.outcome.success) return badge("Done", "good");
  return ["cancelled", "revoked", "interrupted"].includes(ending.outcome.kind) ? badge("Stopped") : badge("Failed", "bad");
}
