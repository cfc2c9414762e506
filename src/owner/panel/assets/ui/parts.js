// The parts of a page that only show something.

/** @import { Content } from "preact" */
/** @import { AuditRow, Rights } from "../types.js" */
import { h } from "preact";
import { isRemote } from "../api.js";
import { prose } from "../format.js";

/** @typedef {"good" | "warn" | "bad" | "plain"} Tone */
/** @typedef {keyof typeof ICONS} Icon */

const ICONS = {
  home: "M4 11l8-7 8 7v9h-5v-6H9v6H4z",
  connect: "M9 3v5M15 3v5M6 8h12v4a6 6 0 01-12 0zM12 18v3",
  access: "M12 3l8 3v6c0 4-3 7-8 9-5-2-8-5-8-9V6zM9 12l2 2 4-4",
  activity: "M3 12h4l3-8 4 16 3-8h4",
  settings: "M4 7h9M17 7h3M4 17h3M11 17h9M15 5a2 2 0 100 4 2 2 0 000-4zM9 15a2 2 0 100 4 2 2 0 000-4z",
  machine: "M4 5h16v11H4zM9 20h6M12 16v4",
  next: "M9 6l6 6-6 6",
  back: "M15 6l-6 6 6 6",
  tick: "M6 12l4 4 8-8",
  cross: "M7 7l10 10M17 7L7 17",
  warn: "M12 6v8M12 18v.1",
  dash: "M8 12h8",
};

/** @param {Icon} name */
export const icon = (name) => h("svg", { class: "icon", viewBox: "0 0 24 24", "aria-hidden": "true" }, h("path", { d: ICONS[name] }));

/** @param {string} text */
export const hint = (text) => h("p", { class: "hint" }, prose(text));

/** @param {string} text */
export const empty = (text) => h("p", { class: "empty" }, prose(text));

/**
 * Somebody else chose the name, so its direction must not reorder the words around it.
 * @param {string} name
 */
export const named = (name) => h("bdi", {}, name);

/** @param {string} text */
export const code = (text) => h("code", {}, text);

/**
 * It looks like a button.
 * @param {string} text
 * @param {string} href
 */
export const link = (text, href) => h("a", { class: "button", href }, text);

/**
 * Controls that reach beyond the sandbox and the shared folders. From outside, a note takes their place.
 * @param {string} what starts the note
 * @param {Content[]} content
 */
export const onMachine = (what, ...content) => (isRemote ? h("p", { class: "hint machine" }, icon("machine"), `${what} only on the machine.`) : content);

/** @param {Content[]} content */
export const actions = (...content) => h("div", { class: "actions" }, ...content);

/**
 * @param {string} title
 * @param {string} about
 * @param {Content[]} content
 */
export function card(title, about, ...content) {
  return h("section", { class: "card", "aria-label": title, key: title }, h("h2", {}, title), about && hint(about), ...content);
}

/**
 * @param {string} text
 * @param {Tone} tone
 */
export const badge = (text, tone = "plain") => h("span", { class: `badge ${tone}` }, text);

/** @type {Record<AuditRow["outcome"], Tone>} */
const OUTCOME_TONES = { ok: "good", refused: "warn", failed: "bad", started: "plain" };

/** @param {AuditRow} row */
export const outcomeOf = ({ outcome }) => badge(outcome, OUTCOME_TONES[outcome]);

/** @param {Rights} rights */
export function rightsOf({ network, read_only, unconfined }) {
  return [read_only && badge("Read-only"), network && badge("Network", "warn"), unconfined && badge("Unconfined", "bad")];
}

/**
 * @param {string} svg
 * @param {string} caption
 */
export function qrCode(svg, caption) {
  const image = h("img", { src: `data:image/svg+xml,${encodeURIComponent(svg)}`, alt: `QR code: ${caption}`, width: 164, height: 164 });
  return h("figure", { class: "qr" }, image, h("figcaption", {}, caption));
}

/**
 * A page's tabs are links, so that each has an address and the back button works.
 * @param {string} page
 * @param {Record<string, (rest: string[]) => Content>} sections by title
 * @param {string[]} address the tab, and what follows it
 */
export function tabs(page, sections, [chosen, ...rest]) {
  const slug = (/** @type {string} */ title) => title.toLowerCase().replaceAll(" ", "-");
  const titles = Object.keys(sections);
  const current = titles.find((title) => slug(title) === chosen) ?? titles[0];
  const links = titles.map((title) => h("a", { href: `#${page}/${slug(title)}`, "aria-current": title === current ? "page" : null }, title));
  return [h("nav", { class: "tabs", "aria-label": "Sections" }, links), h("div", { class: "stack", key: [current, ...rest].join("/") }, sections[current](rest))];
}
