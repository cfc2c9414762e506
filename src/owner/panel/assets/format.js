// Times, paths and messages, in words.

/** @import { Content } from "preact" */
import { h } from "preact";

/** Messages are written for the terminal too. Where they name a command, this is its place here. */
const PLACES = [
  ["edgeward doctor", "Doctor", "#settings/doctor"],
  ["edgeward status", "Home", "#home"],
  ["edgeward edge save", "Edges", "#settings/edges"],
  ["edgeward --quick", "a quick tunnel", "#settings/edges/quick"],
  ["edgeward folders add", "Folders", "#access/folders"],
  ["edgeward folders list", "Folders", "#access/folders"],
  ["edgeward commands list", "Commands", "#access/commands"],
  ["edgeward network list", "Network", "#access/network"],
  ["edgeward desktop take", "Clients", "#access/clients"],
  ["edgeward clients list", "Clients", "#access/clients"],
  ["edgeward providers login", "Providers", "#access/providers"],
  ["edgeward providers accept", "Providers", "#access/providers"],
  ["edgeward providers list", "Providers", "#access/providers"],
  ["edgeward approvals list", "Home", "#home"],
  ["edgeward tasks list", "Tasks", "#activity/tasks"],
];

/** @param {string | number} timestamp */
export function when(timestamp) {
  const at = new Date(timestamp);
  const isToday = at.toDateString() === new Date().toDateString();
  const text = at.toLocaleString([], isToday ? { timeStyle: "short" } : { dateStyle: "medium", timeStyle: "short" });
  return h("time", { datetime: at.toISOString(), title: at.toLocaleString() }, text);
}

/** @param {number} ms */
export function duration(ms) {
  if (ms >= 90 * 60_000) return `${(ms / 3_600_000).toFixed(1)} h`;
  if (ms >= 90_000) return `${Math.round(ms / 60_000)} min`;
  if (ms >= 1000) return `${(ms / 1000).toFixed(1)} s`;
  return `${ms.toFixed(ms < 10 ? 1 : 0)} ms`;
}

/**
 * @param {number} number
 * @param {string} noun
 */
export const count = (number, noun) => `${number.toLocaleString()} ${noun}${number === 1 ? "" : "s"}`;

/**
 * A backslash parts names only on Windows. Elsewhere it starts an escape.
 * @param {string} path
 */
export const lastName = (path) => path.split(path.startsWith("/") ? "/" : /[/\\]/).findLast(Boolean) ?? path;

/**
 * Spells out the characters that could hide or reorder what a client wrote.
 * @param {string} text
 */
export const visible = (text) => text.replace(/(?![\t\n\r])[\p{Cc}\p{Bidi_Control}]/gu, (char) => `\\u{${char.charCodeAt(0).toString(16)}}`);

/** @param {Content[]} parts those that are there get a dot between them */
export const dotted = (...parts) => parts.filter(Boolean).flatMap((part, index) => [index > 0 && " · ", part]);

/** @param {string} text */
function linked(text) {
  const link = (/** @type {string} */ href) => h("a", { href, target: "_blank", rel: "noreferrer" }, href);
  return text.split(/(https:\/\/[^\s"'<>]*[^\s"'<>.,;:)])/).map((piece, index) => (index % 2 ? link(piece) : piece));
}

/**
 * Shows the `quoted` parts of a message as code.
 * @param {string} message
 * @param {{ links?: boolean }} options links only where no client or stranger chose the text
 */
export function prose(message, { links = false } = {}) {
  return message.split("`").map((piece, index) => {
    if (index % 2 === 0) return links ? linked(piece) : piece;
    const place = PLACES.find(([command]) => piece.startsWith(command));
    return place ? h("a", { href: place[2], title: piece }, place[1]) : h("code", {}, piece);
  });
}

/**
 * As the instance wrote it: a message may start with what the owner typed.
 * @param {unknown} error
 */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));
