// Lists whose rows hold still. Clients decide when rows come and go, which must not decide what is pressed.

/** @import { Content } from "preact" */
import { h } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { isExpected } from "../live.js";
import { SETTLE_MS, Unsettled } from "./controls.js";
import { empty, icon } from "./parts.js";

/**
 * @typedef {object} Row
 * @property {string | number} key
 * @property {Content} title
 * @property {Content} [detail]
 * @property {Content} [body] below the title, at full width
 * @property {Content} [actions]
 * @property {string} [href] makes the whole row a link
 * @property {boolean} [isGone]
 */

/** There a finger may be on its way to any row, at any time. */
const cantHover = matchMedia("(hover: none)");

/**
 * The rows in the places that they had. New ones come in only at the end.
 * @param {Row[]} shown
 * @param {Row[]} rows
 * @param {boolean} keepsGone
 */
function held(shown, rows, keepsGone) {
  const [now, known] = [new Map(rows.map((row) => [row.key, row])), new Set(shown.map(({ key }) => key))];
  const kept = shown.flatMap((row) => now.get(row.key) ?? (keepsGone ? { ...row, isGone: true } : []));
  return [...kept, ...rows.slice(rows.findLastIndex(({ key }) => known.has(key)) + 1)];
}

/** @param {Row} row */
function draw({ key, title, detail, body, actions, href, isGone }) {
  const text = h("div", { class: "text" }, h("div", { class: "title" }, title), detail && h("div", { class: "detail" }, detail));
  if (href) return h("li", { key }, h("a", { class: "row", href }, text, icon("next")));
  // The key ends the controls of a row that is gone, and with them any dialog that they opened.
  const controls = actions && h("div", { class: "actions", key: String(isGone) }, actions);
  return h("li", { key, inert: isGone }, h("div", { class: "row" }, text, body && h("div", { class: "body" }, body), controls));
}

/** @param {{ rows: Row[], whenNone: string }} props */
function List({ rows, whenNone }) {
  const [isHovered, setHovered] = useState(false);
  const shown = useRef(rows);
  const isHeld = (isHovered || cantHover.matches) && !isExpected() && shown.current.some(({ actions }) => actions);
  shown.current = isHeld ? held(shown.current, rows, isHovered) : rows;
  const withheld = rows.length - shown.current.filter(({ isGone }) => !isGone).length;

  const order = shown.current.map(({ key }) => key).join("\n");
  // A whole list can appear under a finger too.
  const [settled, setSettled] = useState({ order: "" });
  useEffect(() => {
    const timer = setTimeout(() => setSettled({ order }), SETTLE_MS);
    return () => clearTimeout(timer);
  }, [order]);

  const showAll = () => {
    shown.current = rows;
    setSettled({ ...settled });
  };
  const hover = (/** @type {PointerEvent} */ { type, pointerType }) => setHovered(type !== "pointerleave" && pointerType === "mouse");
  return h(
    "div",
    { class: "list", tabindex: -1, onPointerMove: hover, onPointerLeave: hover },
    withheld > 0 && h("button", { type: "button", class: "newer", onClick: showAll }, `Show ${withheld} new`),
    order ? h(Unsettled.Provider, { value: order !== settled.order }, h("ul", {}, shown.current.map(draw))) : whenNone && empty(whenNone),
  );
}

/**
 * @template Item
 * @param {Item[]} items
 * @param {string} whenNone
 * @param {(item: Item) => Row} describe
 */
export const list = (items, whenNone, describe) => h(List, { rows: items.map(describe), whenNone });
