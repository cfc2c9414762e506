// Times and messages, in words.

import { h } from "./dom.js";

/** @param {string} timestamp */
export function when(timestamp) {
  const at = new Date(timestamp);
  const today = at.toDateString() === new Date().toDateString();
  const text = at.toLocaleString([], today ? { timeStyle: "medium" } : { dateStyle: "medium", timeStyle: "short" });
  return h("time", { datetime: timestamp, title: at.toLocaleString() }, text);
}

/** @param {number} ms */
export function duration(ms) {
  if (ms >= 1000) return `${(ms / 1000).toFixed(1)} s`;
  return `${ms.toFixed(ms < 10 ? 1 : 0)} ms`;
}

/**
 * @param {number} number
 * @param {string} noun
 */
export function count(number, noun) {
  return `${number} ${noun}${number === 1 ? "" : "s"}`;
}

/**
 * Shows the `quoted` parts of a message as code.
 * @param {string} message
 */
export function prose(message) {
  return message.split("`").map((piece, index) => (index % 2 ? h("code", {}, piece) : piece));
}
