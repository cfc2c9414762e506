// Diffs: of one file, and of all that some changes touched.

/** @import { Comparison, FileDiff } from "../types.js" */
/** @import { Tone } from "../ui/parts.js" */
import { h } from "preact";
import { read } from "../api.js";
import { count, visible } from "../format.js";
import { live } from "../live.js";
import { badge, code, empty, hint } from "../ui/parts.js";

/** Of all files together. Those that don't fit start folded. */
const MAX_OPEN_LINES = 300;

/** @type {Record<string, string>} */
const LINE_KINDS = { "+": "good", "-": "bad", " ": "same" };
/** @type {Record<FileDiff["fate"], Tone>} */
const TONES = { created: "good", changed: "plain", moved: "plain", deleted: "bad" };

/** @param {string} unified */
export function diffLines(unified) {
  const draw = (/** @type {string} */ line) => h("span", { class: LINE_KINDS[line[0]] ?? "aside" }, visible(line.replace(/^@@ -\S+ \+(\d+)\S* @@$/, "Line $1")));
  const lines = unified.replace(/^@@ -[01]\b\S* \+[01]\b\S* @@\n/, "").replace(/\n$/, "");
  return h("pre", { class: "diff" }, lines.split("\n").map(draw));
}

/**
 * The folder that holds them all, with its last slash.
 * @param {string[]} paths
 */
function commonFolder(paths) {
  const folders = paths[0].match(paths[0].startsWith("/") ? /[^/]*\/(?=.)/g : /[^/\\]*[/\\](?=.)/g) ?? [];
  while (!paths.every((path) => path.startsWith(folders.join("")) && path !== folders.join(""))) folders.pop();
  return folders.join("");
}

/** @param {[number, number]} lines */
const tally = ([added, removed]) => h("span", { class: "tally" }, added > 0 && h("span", { class: "good" }, `+${added}`), removed > 0 && h("span", { class: "bad" }, `−${removed}`));

/** @param {Comparison} comparison */
function drawFiles({ files, left_out }) {
  if (files.length === 0) return empty("Every file ended as it began.");
  const folder = commonFolder(files.flatMap(({ path, moved_from }) => [path, moved_from ?? path]));
  let room = MAX_OPEN_LINES;
  const drawFile = (/** @type {FileDiff} */ { path, fate, moved_from, diff, lines, note }) => {
    const name = [moved_from && `${moved_from.slice(folder.length)} → `, path.slice(folder.length)];
    const heading = [h("code", {}, name), fate !== "changed" && badge(fate, TONES[fate]), lines && tally(lines)];
    if (!diff && !note) return h("div", { class: "file", key: path }, h("div", { class: "name" }, heading));
    const { length } = diff.split("\n");
    const open = length <= room;
    if (open) room -= length;
    return h("details", { class: "file", key: path, open }, h("summary", { class: "name" }, heading), note && hint(note), diff && diffLines(diff));
  };
  return [h("p", { class: "hint" }, "In ", code(folder)), h("div", { class: "files" }, files.map(drawFile)), left_out > 0 && hint(`And ${count(left_out, "more path")}.`)];
}

/** @param {string[]} ids of changes */
export const comparison = (ids) => live(() => read("changes.compare", { ids }), drawFiles, { inputs: [ids.join()], once: true });
