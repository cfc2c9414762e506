// Buttons, forms and fields.

/** @import { Attributes, Content } from "preact" */
/** @import { Outcome } from "./toasts.js" */
import { createContext, h } from "preact";
import { useContext, useEffect, useState } from "preact/hooks";
import { messageOf, prose } from "../format.js";
import { expecting, refresh } from "../live.js";
import { Store } from "../store.js";
import { actions } from "./parts.js";
import { toast } from "./toasts.js";

/** The longest gap within a double click, and the least time in which one sees that a row has moved. */
export const SETTLE_MS = 500;

/**
 * A string or an outcome that it returns is shown. `gone` fires when its control leaves the page.
 * @typedef {(gone: AbortSignal) => Promise<unknown> | unknown} Action
 */

/** True around buttons that may not be the ones that the owner aimed at. */
export const Unsettled = createContext(false);

/** After a press all buttons wait, so a double click's second half does nothing, whatever is there by then. */
const wasJustPressed = new Store(false);

/**
 * Runs what a control asks for, one at a time, and then shows the new state.
 * @param {(message: string) => void} showFault
 */
function useAction(showFault) {
  const [isBusy, setBusy] = useState(false);
  const [life] = useState(new AbortController());
  useEffect(() => () => life.abort(), []);
  const isUnsettled = useContext(Unsettled);
  const isInert = wasJustPressed.use() || isUnsettled || isBusy;
  const run = async (/** @type {Action} */ action) => {
    if (isInert || wasJustPressed.value) return;
    wasJustPressed.set(true);
    setTimeout(() => wasJustPressed.set(false), SETTLE_MS);
    toast(null);
    const around = document.activeElement?.closest(".list");
    setBusy(true);
    try {
      const outcome = await action(life.signal);
      if (outcome && typeof outcome === "string") toast({ message: outcome, tone: "good" });
      if (outcome instanceof Object && "tone" in outcome) toast(/** @type {Outcome} */ (outcome));
    } catch (error) {
      showFault(messageOf(error));
    }
    await expecting(refresh);
    setBusy(false);
    const nearest = /** @type {HTMLElement | null} */ (around?.isConnected ? around : document.querySelector("main"));
    if (document.activeElement === document.body) nearest?.focus({ preventScroll: true });
  };
  // Unlike `disabled`, this leaves the keyboard where it is.
  return { run, state: { "aria-disabled": isInert || null, "aria-busy": isBusy || null } };
}

/** @param {{ label: Content, action: Action, attributes: Attributes }} props */
function Button({ label, action, attributes }) {
  const { run, state } = useAction((message) => toast({ message, tone: "bad" }));
  return h("button", { type: "button", onClick: () => run(action), ...state, ...attributes }, label);
}

/**
 * @param {Content} label
 * @param {Action} action
 * @param {Attributes} attributes
 */
export const button = (label, action, attributes = {}) => h(Button, { label, action, attributes });

/** @typedef {(values: FormData, gone: AbortSignal) => Promise<unknown>} Submit */

/** @param {{ label: string, submit: Submit, fields: Content[] }} props */
function Form({ label, submit, fields }) {
  const [fault, setFault] = useState("");
  const { run, state } = useAction(setFault);
  const onSubmit = (/** @type {SubmitEvent & { currentTarget: HTMLFormElement }} */ event) => {
    event.preventDefault();
    const element = event.currentTarget;
    void run(async (gone) => {
      setFault("");
      const outcome = await submit(new FormData(element), gone);
      if (outcome) element.reset();
      return outcome;
    });
  };
  return h("form", { onSubmit, autocomplete: "off" }, ...fields, fault && h("p", { class: "fault", role: "alert" }, prose(fault)), h("button", { class: "primary", ...state }, label));
}

/**
 * The fields keep what was typed until `submit` returns an outcome. A fault is shown beside them.
 * @param {string} label
 * @param {Submit} submit
 * @param {Content[]} fields
 */
export const form = (label, submit, ...fields) => h(Form, { label, submit, fields });

const AS_TYPED = { spellcheck: false, autocapitalize: "none" };

/**
 * @param {string} label
 * @param {Content} control
 */
export const field = (label, control) => h("label", { class: "field" }, h("span", {}, label), control);

/**
 * @param {string} label
 * @param {Attributes} attributes
 */
export const input = (label, attributes) => field(label, h("input", { ...AS_TYPED, ...attributes }));

/**
 * @param {string} label
 * @param {Attributes} attributes
 */
export const textarea = (label, attributes) => h("div", { class: "whole" }, field(label, h("textarea", { ...AS_TYPED, rows: 3, ...attributes })));

/**
 * @param {string} label
 * @param {(text: string) => void} follow
 */
export function search(label, follow) {
  return h("input", { ...AS_TYPED, type: "search", placeholder: label, "aria-label": label, onInput: (event) => follow(event.target.value.trim()) });
}

/**
 * @param {Content} label
 * @param {Attributes} attributes
 */
export function checkbox(label, attributes) {
  return h("label", { class: "check" }, h("input", { type: "checkbox", ...attributes }), h("span", {}, label));
}

/**
 * One of several, each with a line about it.
 * @param {string} title
 * @param {string} about
 * @param {Attributes} attributes
 */
export const choice = (title, about, attributes) => checkbox([h("strong", {}, title), h("small", {}, about)], { type: "radio", ...attributes });

/**
 * @param {string} label
 * @param {Content[]} content
 */
export const choices = (label, ...content) => h("div", { class: "choices whole", role: "radiogroup", "aria-label": label }, ...content);

/**
 * @param {Record<string, string>} options labels by value, the chosen one first
 * @param {Attributes} attributes
 */
export function select(options, attributes) {
  return h("select", attributes, Object.entries(options).map(([value, label]) => h("option", { value }, label)));
}

/** @param {{ label: string, value: string, secret?: boolean, block?: boolean }} props */
function CopyField({ label, value, secret, block }) {
  const [isShown, setShown] = useState(false);
  const copy = () =>
    navigator.clipboard.writeText(value).then(
      () => toast({ message: "Copied.", tone: "good" }),
      () => toast({ message: "The browser did not allow copying. Select the text instead.", tone: "bad" }),
    );
  return h(
    "div",
    { class: block ? "copy block" : "copy", role: "group", "aria-label": label },
    h("span", {}, label),
    h(block ? "pre" : "code", {}, secret && !isShown ? "•".repeat(16) : value),
    actions(
      secret && h("button", { type: "button", onClick: () => setShown(!isShown), "aria-label": `Show or hide ${label}` }, isShown ? "Hide" : "Show"),
      h("button", { type: "button", onClick: copy, "aria-label": `Copy ${label}` }, "Copy"),
    ),
  );
}

/**
 * A secret is copied without ever being on the screen, unless Show is pressed.
 * @param {string} label
 * @param {string} value
 */
export const copyField = (label, value, { secret = false, block = false } = {}) => h(CopyField, { key: label, label, value, secret, block });
