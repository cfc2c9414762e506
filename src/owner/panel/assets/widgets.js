// The parts that pages are made of.

/** @import { Attributes, Content } from "./dom.js" */
/** @import { Finding, Rights } from "./types.js" */
import { fill, h, part } from "./dom.js";
import { prose } from "./format.js";
import { messageOf, refresh } from "./live.js";

/** @typedef {"good" | "warn" | "bad" | "plain"} Tone */

/**
 * @param {string} title
 * @param {string} about
 * @param {Content[]} content
 */
export function card(title, about, ...content) {
  return h("section", { class: "card", "aria-label": title }, h("h2", {}, title), about && hint(about), ...content);
}

/** @param {string} text */
export const hint = (text) => h("p", { class: "hint" }, prose(text));

/** @param {string} text */
export const empty = (text) => h("p", { class: "empty" }, prose(text));

/**
 * @param {string} text
 * @param {Tone} tone
 */
export const badge = (text, tone = "plain") => h("span", { class: `badge ${tone}` }, text);

/** @param {Rights} rights */
export function rightsOf({ network, read_only, unconfined }) {
  return [read_only && badge("Read-only"), network && badge("Network", "warn"), unconfined && badge("Unconfined", "bad")];
}

/**
 * @param {string} message
 * @param {Tone} tone
 */
export function toast(message, tone = "good") {
  /** @type {HTMLElement} */
  const note = h("p", { class: `toast ${tone}`, click: () => note.remove() }, prose(message));
  fill(part("#toasts"), note);
  setTimeout(() => note.remove(), tone === "good" ? 5000 : 15000);
}

/**
 * Runs what a control asked for, once at a time. A string that it returns is shown as the outcome.
 * @param {HTMLElement} control
 * @param {() => Promise<unknown>} action
 * @param {(message: string) => void} showFault
 */
export async function act(control, action, showFault = (message) => toast(message, "bad")) {
  if (control.ariaBusy === "true") return;
  control.ariaBusy = "true";
  try {
    const outcome = await action();
    if (typeof outcome === "string") toast(outcome);
  } catch (error) {
    showFault(messageOf(error));
  }
  await refresh(true);
  control.ariaBusy = "false";
}

/**
 * @param {string} label
 * @param {() => Promise<unknown>} action
 * @param {Attributes} attributes
 */
export function button(label, action, attributes = {}) {
  /** @type {HTMLButtonElement} */
  const control = h("button", { type: "button", click: () => act(control, action), ...attributes }, label);
  return control;
}

/**
 * A fault is shown beside the fields, which keep what was typed.
 * @param {string} label
 * @param {(values: FormData) => Promise<unknown>} action
 * @param {Content[]} fields
 */
export function form(label, action, ...fields) {
  const fault = h("p", { class: "fault", role: "alert" });
  const send = h("button", { class: "primary" }, label);
  const run = async () => {
    fill(fault);
    const outcome = await action(new FormData(element));
    element.reset();
    return outcome;
  };
  const submit = (/** @type {Event} */ event) => {
    event.preventDefault();
    void act(send, run, (message) => fill(fault, prose(message)));
  };
  const element = h("form", { submit, autocomplete: "off" }, ...fields, send, fault);
  return element;
}

/**
 * @param {string} label
 * @param {Attributes} attributes
 */
export function input(label, attributes) {
  return h("label", { class: "field" }, h("span", {}, label), h("input", { spellcheck: "false", autocapitalize: "none", ...attributes }));
}

/**
 * @param {Content} label
 * @param {Attributes} attributes
 */
export function checkbox(label, attributes) {
  return h("label", { class: "check" }, h("input", { type: "checkbox", ...attributes }), h("span", {}, label));
}

/**
 * @param {Record<string, string>} options labels by value
 * @param {string} chosen
 * @param {Attributes} attributes
 */
export function select(options, chosen, attributes) {
  const items = Object.entries(options).map(([value, label]) => h("option", { value: value || true, selected: value === chosen }, label));
  return h("select", attributes, items);
}

/**
 * @template Item
 * @param {Item[]} items
 * @param {string} whenNone
 * @param {(item: Item) => { title: Content, detail?: Content, actions?: Content }} describe
 */
export function list(items, whenNone, describe) {
  if (!items.length) return empty(whenNone);
  const rows = items.map(describe).map(({ title, detail, actions }) => {
    const text = h("div", {}, h("div", { class: "title" }, title), detail && h("div", { class: "detail" }, detail));
    return h("li", {}, text, actions && h("div", { class: "actions" }, actions));
  });
  return h("ul", { class: "list" }, rows);
}

/**
 * A secret is copied without ever being on the screen, unless Show is pressed.
 * @param {string} label
 * @param {string} value
 */
export function copyField(label, value, { secret = false, block = false } = {}) {
  const mask = "•".repeat(16);
  const text = h(block ? "pre" : "code", {}, secret ? mask : value);
  const toggle = () => {
    const hidden = text.textContent === mask;
    fill(text, hidden ? value : mask);
    fill(show, hidden ? "Hide" : "Show");
  };
  const show = h("button", { click: toggle, "aria-label": `Show or hide ${label}` }, "Show");
  const click = () =>
    navigator.clipboard.writeText(value).then(
      () => toast("Copied."),
      () => toast("The browser did not allow copying. Select the text instead.", "bad"),
    );
  const buttons = h("div", { class: "actions" }, secret && show, h("button", { click, "aria-label": `Copy ${label}` }, "Copy"));
  return h("div", { class: `copy${block ? " block" : ""}`, role: "group", "aria-label": label }, h("span", {}, label), text, buttons);
}

/**
 * @param {string} title
 * @param {(close: () => void) => Content} content
 */
export function dialog(title, content, { wide = false } = {}) {
  const close = () => element.close();
  const heading = h("div", { class: "heading" }, h("h2", {}, title), h("button", { click: close }, "Close"));
  /** @type {HTMLDialogElement} */
  const element = h("dialog", { "aria-label": title, class: wide && "wide", close: () => element.remove() }, heading, content(close));
  document.body.append(element);
  element.showModal();
  return element;
}

/**
 * Asks before a step that is hard to take back.
 * @param {string} question
 * @param {string} consequence
 * @param {string} yes
 * @returns {Promise<boolean>}
 */
export function confirmed(question, consequence, yes) {
  return new Promise((resolve) => {
    const element = dialog(question, (close) => {
      const click = () => {
        resolve(true);
        close();
      };
      return [h("p", {}, prose(consequence)), h("button", { class: "danger solid", click }, yes)];
    });
    element.addEventListener("close", () => resolve(false));
  });
}

/** @param {Finding[]} findings */
export function findingList(findings) {
  /** @type {Record<Finding["severity"], Tone>} */
  const tones = { error: "bad", warning: "warn", info: "plain" };
  return list(findings, "Nothing is wrong.", ({ code, severity, message, remedy }) => ({
    title: h("span", {}, prose(message)),
    detail: prose(remedy),
    actions: badge(code, tones[severity]),
  }));
}

/**
 * A page's tabs are links, so that each has an address and the back button works.
 * @param {string} page
 * @param {Record<string, () => Content>} sections by title
 * @param {string | undefined} chosen
 */
export function tabs(page, sections, chosen) {
  const slug = (/** @type {string} */ title) => title.toLowerCase().replaceAll(" ", "-");
  const titles = Object.keys(sections);
  const current = titles.find((title) => slug(title) === chosen) ?? titles[0];
  const links = titles.map((title) => h("a", { href: `#${page}/${slug(title)}`, "aria-current": title === current && "page" }, title));
  return [h("nav", { class: "tabs", "aria-label": "Sections" }, links), h("div", { class: "stack" }, sections[current]())];
}
