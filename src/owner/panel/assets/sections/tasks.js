// Commands that outlasted their call.

/** @import { Task } from "../types.js" */
import { h } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { perform, read } from "../api.js";
import { dotted, when } from "../format.js";
import { live } from "../live.js";
import { button } from "../ui/controls.js";
import { dialog } from "../ui/dialogs.js";
import { list } from "../ui/list.js";
import { badge, card, code, empty, hint, named } from "../ui/parts.js";

export function tasks() {
  const region = live(
    () => read("tasks.list"),
    ({ tasks }) => list(tasks, "No tasks yet.", describe),
  );
  return card("Tasks", "A command becomes a task when it takes longer than its call, or is started in the background.", region);
}

/**
 * Stays at the end, unless the owner has scrolled up.
 * @param {{ text: string }} props
 */
function Output({ text }) {
  const element = useRef(/** @type {HTMLElement | null} */ (null));
  const follows = useRef(true);
  useLayoutEffect(() => void (follows.current && element.current?.scrollTo(0, element.current.scrollHeight)), [text]);
  const onScroll = (/** @type {{ target: HTMLElement }} */ { target }) => (follows.current = target.scrollHeight - target.scrollTop - target.clientHeight < 8);
  return h("pre", { class: "output", ref: element, onScroll, tabindex: 0 }, text);
}

/** @param {Task} task */
function describe({ id, client, command, cwd, started, ending, state }) {
  const output = () =>
    live(
      () => read("tasks.show", { id }),
      ({ output, state }) => [hint(state), output ? h(Output, { text: output }) : empty("No output.")],
      { everyMs: ending ? undefined : 1000 },
    );
  const cancel = () => perform("tasks.cancel", { id }).then(() => `Cancelled ${id}.`);
  return {
    key: id,
    title: [code(command), progress(ending)],
    detail: dotted(client && named(client), when(started), ending && state, cwd),
    actions: [
      button("Output", () => dialog(`Output of ${id}`, output, { wide: true }), { "aria-label": `Output of ${id}` }),
      !ending && button("Cancel", cancel, { class: "danger", "aria-label": `Cancel ${id}` }),
    ],
  };
}

/** @param {Task["ending"]} ending */
function progress(ending) {
  if (!ending) return badge("Running", "warn");
  if ("success" in ending.outcome && ending.outcome.success) return badge("Done", "good");
  return ["cancelled", "revoked", "interrupted"].includes(ending.outcome.kind) ? badge("Stopped") : badge("Failed", "bad");
}
