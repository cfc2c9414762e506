// What the file tools changed, with diffs and undo.

/** @import { Change } from "../types.js" */
import { perform } from "../api.js";
import { h } from "../dom.js";
import { when } from "../format.js";
import { live } from "../live.js";
import { badge, button, card, dialog, empty, list } from "../widgets.js";
import { diff } from "./diff.js";

const STEP = 50;

export function changes() {
  let limit = STEP;
  return card(
    "Changes",
    "Everything that the file tools changed. An undo can itself be undone. What commands change is not here.",
    live(
      () => perform("changes.list", { limit }),
      ({ changes, has_older }) => [list(changes, "No file has been changed yet.", describe), has_older && button("Show older", async () => (limit += STEP))],
    ),
  );
}

/** @param {Change} change */
function describe({ id, at, author, action, path, moved_from, undoes, undone_by }) {
  const show = async () => {
    const text = (await perform("changes.show", { id })).diff.trimEnd();
    dialog(path, () => (text ? diff(text.split("\n")) : empty("There is no text to compare.")), { wide: true });
  };
  const undo = async () => {
    await perform("changes.undo", { id });
    return "Undone.";
  };
  return {
    title: [badge(action), h("code", {}, path), undone_by && badge("Undone", "good")],
    detail: [h("bdi", {}, author), " · ", when(at), moved_from && ` · from ${moved_from}`, ` · ${id}`, undoes && `, which undoes ${undoes}`],
    actions: [button("Diff", show, { "aria-label": `Diff of ${id}` }), !undone_by && button("Undo", undo, { "aria-label": `Undo ${id}` })],
  };
}
