// One edge's availability and latency over the last day, with restarts and repairs.

/** @import { History, Incident, Slice } from "../types.js" */
import { h } from "preact";
import { duration, when } from "../format.js";
import { list } from "../ui/list.js";

const DAY_MS = 24 * 60 * 60 * 1000;
const SLICES_IN_A_BAR = 3;
const REPAIRS = { reapply: "Applied Funnel again", toggle: "Turned Funnel off and on", restart: "Restarted the tunnel" };

/** @param {History} history */
export function figures({ availability, latency_ms, incidents }) {
  const total = (/** @type {Incident["kind"]} */ kind) => incidents.filter((incident) => incident.kind === kind).length;
  const values = {
    // Rounded down, so that 100% means no outage at all.
    Available: availability === null ? "–" : `${Math.floor(availability * 1000) / 10}%`,
    Latency: latency_ms === null ? "–" : duration(latency_ms),
    Restarts: total("restart"),
    Repairs: total("repair"),
  };
  return h("div", { class: "figures" }, Object.entries(values).map(([label, value]) => h("div", {}, h("strong", {}, value), h("small", {}, label))));
}

/** @param {Incident[]} incidents */
export function incidentList(incidents) {
  const describe = (/** @type {Incident} */ incident) => {
    const row = { key: `${incident.at} ${incident.kind}`, detail: when(incident.at) };
    if (incident.kind !== "repair") return { ...row, title: incident.kind === "start" ? "edgeward started" : "The tunnel was restarted" };
    return { ...row, title: REPAIRS[incident.repair] + (incident.done ? "" : ", without success"), detail: [row.detail, ` · because of ${incident.cause}`] };
  };
  const hasAny = incidents.some(({ kind }) => kind !== "start");
  return hasAny && h("details", {}, h("summary", {}, "The last restarts and repairs"), list(incidents.slice(-5).reverse(), "", describe));
}

/** @param {Slice[]} slices */
function bar(slices) {
  const sum = (/** @type {number[]} */ numbers) => numbers.reduce((sum, number) => sum + number, 0);
  const [up, down] = [sum(slices.map(({ up_ms }) => up_ms)), sum(slices.map(({ down_ms }) => down_ms))];
  const latencies = slices.flatMap(({ latency_ms }) => latency_ms ?? []);
  const latency = latencies.length ? sum(latencies) / latencies.length : 0;
  const facts = [
    new Date(slices[0].from).toLocaleTimeString([], { timeStyle: "short" }),
    up + down ? `${Math.floor((100 * up) / (up + down))}% available` : "not watched",
    latency && duration(latency),
    slices.findLast(({ cause }) => cause)?.cause,
  ];
  const tone = !(up + down) ? "plain" : down > up ? "bad" : down > up / 100 ? "warn" : "good";
  return { latency, tone, title: facts.filter(Boolean).join(" · ") };
}

/** @param {Slice[]} slices */
const barsOf = (slices) => slices.flatMap((_, index) => (index % SLICES_IN_A_BAR ? [] : bar(slices.slice(index, index + SLICES_IN_A_BAR))));

/** @param {History} history */
export const highestLatency = ({ slices }) => Math.max(0, ...barsOf(slices).map(({ latency }) => latency));

/**
 * Latency above, availability below, and a dashed line at each restart or repair.
 * @param {History} history
 * @param {number} highest the latency at the top of the scale
 */
export function chart({ slices, incidents }, highest) {
  const bars = barsOf(slices);
  const [top, band] = [highest ? 40 : 0, 16];
  const columns = bars.map(({ latency, tone, title }, x) => {
    const height = highest && ((top - 4) * latency) / highest;
    const column = { x: x + 0.12, width: 0.76 };
    return h("g", {}, h("title", {}, title), height > 0 && h("rect", { ...column, class: "latency", y: top - 4 - height, height }), h("rect", { ...column, class: tone, y: top, height: band }));
  });
  const marks = incidents.filter(({ kind }) => kind !== "start").map(({ at }) => {
    const x = (bars.length * (Date.parse(at) - Date.parse(slices[0].from))) / DAY_MS;
    return h("line", { class: "event", x1: x, x2: x, y1: 0, y2: top + band });
  });
  const frame = { viewBox: `0 0 ${bars.length} ${top + band}`, height: top + band, preserveAspectRatio: "none", role: "img", "aria-label": "Availability and latency over the last day" };
  const caption = ["24 hours ago", highest > 0 && `Averages up to ${duration(highest)}`, "Now"];
  return h("figure", { class: "chart" }, h("svg", frame, columns, marks), h("figcaption", {}, caption.map((words) => words && h("span", {}, words))));
}
