// A path drawn as stages, with the broken one marked.

/** @import { Mark, ProbeStage } from "../types.js" */
/** @import { Icon, Tone } from "../ui/parts.js" */
import { h } from "preact";
import { duration } from "../format.js";
import { icon } from "../ui/parts.js";

/** @typedef {{ name: string, tone: Tone, note?: string }} Stage */

/** @type {Record<Tone, [Icon, string]>} */
const MARKS = { good: ["tick", "passed"], warn: ["warn", "warning"], bad: ["cross", "failed"], plain: ["dash", "not reached"] };

/** @param {Tone} tone */
export function mark(tone) {
  const [shape, words] = MARKS[tone];
  return h("span", { class: `mark ${tone}`, role: "img", "aria-label": words }, icon(shape));
}

/** @param {Stage[]} stages */
export function stagePath(stages) {
  const items = stages.map(({ name, tone, note }) => h("li", { class: tone }, mark(tone), h("strong", {}, name), note && h("small", {}, note)));
  return h("ol", { class: "stages" }, items);
}

/** @type {Record<Mark, Tone>} */
export const MARK_TONES = { passed: "good", warned: "warn", failed: "bad", unchecked: "plain" };

const STEP_NAMES = { url: "URL", dns: "DNS", tcp: "TCP", tls: "TLS", edge: "Edge", oauth: "Gate" };

/**
 * @param {ProbeStage} stage
 * @returns {Stage}
 */
export function probeStage({ step, mark, ms }) {
  return { name: STEP_NAMES[step], tone: MARK_TONES[mark], note: ms === null ? "" : duration(ms) };
}
