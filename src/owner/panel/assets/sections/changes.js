// Each change by itself, with its diff and undo.

/** @import { Change } from "../types.js" */
import { h } from "preact";
import { useState } from "preact/hooks";
import { read } from "../api.js";
import { count, dotted, lastName, when } from "../format.js";
import { live } from "../live.js";
import { button, search } from "../ui/controls.js";
import { dialog } from "../ui/dialogs.js";
import { list } from "../ui/list.js";
import { actions, badge, card, code, named } from "../ui/parts.js";
import { comparison } from "./diff.js";
import { undo } from "./undo.js";

const STEP = 50;

export const changes = () => h(Changes, {});

function Changes() {
  const [limit, setLimit] = useState(STEP);
  const [text, setText] = useState("");
  const region = live(
    () => read("changes.list", { limit, text: text || null }),
    ({ changes, has_older }) => [list(changes, text ? "Nothing matches." : "No file has been changed yet.", describe), has_older && actions(button("Show older", () => setLimit(limit + STEP)))],
    { inputs: [limit, text] },
  );
  return card("Changes", "An undo is a change too, so it can be undone.", search("Search by path or client", setText), region);
}

/** @param {Change} change */
function describe({ id, at, author, action, path, moved_from, command, files, undoes, undone_by }) {
  const name = files > 1 ? `${count(files, "file")} in ${lastName(path)}` : lastName(path);
  const show = () => dialog(name, () => comparison([id]), { wide: true });
  const takeBack = async () => (await undo([id])) && `Undid the change to ${name}.`;
  return {
    key: id,
    title: [code(command ?? name), badge(command ? count(files, "file") : action), undone_by && badge("Undone", "good")],
    detail: [h("div", {}, dotted(named(author), when(at), id, undoes && `undoes ${undoes}`)), moved_from && `${moved_from} → `, path],
    // A spent button keeps its place, so that no other slides under the pointer.
    actions: [button("Diff", show, { "aria-label": `Diff of ${id}` }), button("Undo", takeBack, { "aria-label": `Undo ${id}`, disabled: Boolean(undone_by) })],
  };
}
