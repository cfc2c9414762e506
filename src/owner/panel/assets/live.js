// Parts of a page that follow the instance.

/** @import { Content } from "preact" */
import { h } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { forgetReads, trouble, untilChanged } from "./api.js";
import { messageOf, prose } from "./format.js";

/** However busy the clients are, the page loads its data at most this often. */
const MIN_REFRESH_MS = 700;
const RETRY_MS = 3000;

/** @type {Set<() => Promise<void>>} */
const loaders = new Set();
let ownersRequests = 0;

/** @param {number} ms */
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

export async function refresh() {
  forgetReads();
  await Promise.all([...loaders].map((load) => load()));
}

/** Whether what is being drawn was asked for by the owner, who therefore expects rows to move. */
export const isExpected = () => ownersRequests > 0;

/** @param {() => Promise<unknown>} load */
export async function expecting(load) {
  ownersRequests++;
  await load();
  // Until what it loaded has been drawn.
  await sleep(50);
  ownersRequests--;
}

export async function followInstance() {
  document.addEventListener("visibilitychange", () => document.hidden || expecting(refresh));
  for (let tookMs = 0; ; ) {
    // The first view has the link to itself, and a slow refresh leaves the machine to its clients.
    await sleep(trouble.value ? RETRY_MS : Math.min(RETRY_MS, Math.max(MIN_REFRESH_MS, 2 * tookMs)));
    if (document.hidden) continue;
    await untilChanged();
    const started = performance.now();
    await refresh();
    tookMs = performance.now() - started;
  }
}

/**
 * @typedef {object} Loading
 * @property {unknown[]} [inputs] it loads again when one of these changes
 * @property {number} [everyMs] for what changes without an event, such as a task's output
 * @property {boolean} [once] for what is costly, and changes only with its inputs
 */

/**
 * Keeps the last data while newer data is on its way.
 * @template Data
 * @param {() => Promise<Data>} load
 * @param {Loading} loading
 * @returns {{ data?: Data, fault?: string }}
 */
export function useLive(load, { inputs = [], everyMs, once } = {}) {
  const [state, setState] = useState({});
  const isFirst = useRef(true);
  useLayoutEffect(() => {
    let [asked, answered] = [0, 0];
    const update = async () => {
      const mine = ++asked;
      const next = await load().then(
        (data) => ({ data }),
        (error) => (trouble.value ? null : { fault: messageOf(error) }),
      );
      if (mine < answered || !next) return;
      answered = mine;
      setState(next);
    };
    void (isFirst.current ? update() : expecting(update));
    isFirst.current = false;
    if (!once) loaders.add(update);
    const timer = everyMs && setInterval(() => document.hidden || update(), everyMs);
    return () => {
      answered = Infinity;
      loaders.delete(update);
      clearInterval(timer);
    };
  }, inputs);
  return state;
}

/** @param {{ load: () => Promise<any>, draw: (data: any) => Content, loading: Loading }} props */
function Live({ load, draw, loading }) {
  const { data, fault } = useLive(load, loading);
  if (fault) return h("p", { class: "fault", role: "alert" }, prose(fault));
  return data === undefined ? h("div", { class: "loading", role: "progressbar", "aria-label": "Loading" }) : draw(data);
}

/**
 * @template Data
 * @param {() => Promise<Data>} load
 * @param {(data: Data) => Content} draw
 * @param {Loading} loading
 */
export const live = (load, draw, loading = {}) => h(Live, { load, draw, loading });
