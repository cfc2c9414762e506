// A unified diff, coloured.

import { h } from "../dom.js";

/** @type {Record<string, string>} */
const TONES = { "+": "good", "-": "bad", "@": "plain" };

/** @param {string[]} lines */
export function diff(lines) {
  return h("pre", { class: "diff" }, lines.map((line) => h("span", { class: TONES[line[0]] }, line)));
}
