// Dialogs, one above the other.

/** @import { Content } from "preact" */
import { h } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { perform } from "../api.js";
import { prose } from "../format.js";
import { Store } from "../store.js";
import { button } from "./controls.js";
import { actions, icon } from "./parts.js";
import { Toasts } from "./toasts.js";

/** @typedef {{ wide?: boolean, gone?: AbortSignal }} Options `gone` closes it */
/** @typedef {{ key: number, title: string, content: () => Content, close: () => void, wide?: boolean }} Opened */

const opened = new Store(/** @type {Opened[]} */ ([]));
let lastKey = 0;

export const closeDialogs = () => opened.value.forEach(({ close }) => close());

/**
 * Gives what `close` was called with, or nothing if the owner dismissed it.
 * @template Answer
 * @param {string} title
 * @param {(close: (answer?: Answer) => void) => Content} content
 * @param {Options} options
 * @returns {Promise<Answer | undefined>}
 */
export function dialog(title, content, { wide, gone } = {}) {
  return new Promise((resolve) => {
    const key = ++lastKey;
    const close = (/** @type {Answer | undefined} */ answer = undefined) => {
      opened.set(opened.value.filter((other) => other.key !== key));
      resolve(answer);
    };
    gone?.addEventListener("abort", () => close());
    opened.set([...opened.value, { key, title, wide, content: () => content(close), close }]);
  });
}

/** @param {Opened & { isOnTop: boolean }} props */
function Dialog({ title, content, close, wide, isOnTop }) {
  const element = useRef(/** @type {HTMLDialogElement | null} */ (null));
  useLayoutEffect(() => {
    const shown = element.current;
    shown?.showModal();
    // This is what gives the focus back.
    return () => shown?.close();
  }, []);
  const dismiss = h("button", { type: "button", class: "quiet", "aria-label": "Close", onClick: () => close() }, icon("cross"));
  return h(
    "dialog",
    { ref: element, "aria-label": title, class: wide ? "wide" : null, onClose: () => close() },
    h("div", { class: "heading" }, h("h2", {}, title), dismiss),
    content(),
    isOnTop && h(Toasts, {}),
  );
}

/** A toast goes in the topmost dialog, since all else is dimmed. */
export function Overlays() {
  const all = opened.use();
  return [all.map((one) => h(Dialog, { ...one, isOnTop: one === all.at(-1) })), all.length === 0 && h(Toasts, {})];
}

/**
 * Asks before a step that is hard to take back.
 * @param {string} question
 * @param {string} consequence
 * @param {string} yes
 * @param {AbortSignal} [gone]
 */
export async function confirmed(question, consequence, yes, gone) {
  const content = (/** @type {(answer: boolean) => void} */ close) => [
    h("p", { class: "lines" }, prose(consequence)),
    actions(button(yes, () => close(true), { class: "danger solid" }), button("Cancel", () => close(false))),
  ];
  return Boolean(await dialog(question, content, { gone }));
}

/**
 * A change that would widen more than it says is put to the owner first.
 * @param {"folders.add" | "commands.add" | "clients.change"} action
 * @param {unknown} parameters
 */
export async function isAgreed(action, parameters) {
  const widening = await perform("preview", { operation: action, parameters });
  return !widening || confirmed("Give clients more?", widening, "Allow");
}
