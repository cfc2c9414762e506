// Availability and latency over the last day, with restarts and repairs.

/** @import { History, Incident, Slice } from "../types.js" */
import { h, svg } from "../dom.js";
import { duration, when } from "../format.js";
import { list } from "../widgets.js";

const DAY_MS = 24 * 60 * 60 * 1000;
const SLICES_IN_A_BAR = 3;
const REPAIRS = { reapply: "Applied Funnel again", toggle: "Turned Funnel off and on", restart: "Restarted the tunnel" };

/** @param {History} history */
export function lastDay({ availability, slices, incidents }) {
  const latencies = slices.flatMap(({ latency_ms }) => latency_ms ?? []).sort((a, b) => a - b);
  const total = (/** @type {Incident["kind"]} */ kind) => incidents.filter((incident) => incident.kind === kind).length;
  const figures = {
    // Rounded down, so that 100% means no outage at all.
    "Available, of the time watched": availability === null ? "–" : `${Math.floor(availability * 1000) / 10}%`,
    "Median latency": latencies.length ? duration(latencies[latencies.length >> 1]) : "–",
    Restarts: total("restart"),
    Repairs: total("repair"),
  };
  return [
    h("div", { class: "figures" }, Object.entries(figures).map(([label, value]) => h("div", {}, h("strong", {}, value), h("small", {}, label)))),
    chart(slices, incidents),
    incidents.length > 0 && list(incidents.slice(-5).reverse(), "", describe),
  ];
}

/** @param {Incident} incident */
function describe(incident) {
  const actions = h("small", {}, when(incident.at));
  if (incident.kind !== "repair") return { title: incident.kind === "start" ? "edgeward started" : "The tunnel was restarted", actions };
  return { title: REPAIRS[incident.repair] + (incident.done ? "" : ", without success"), detail: `Because of ${incident.cause}`, actions };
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

/**
 * Latency above, availability below, and a dashed line at each restart or repair.
 * @param {Slice[]} slices
 * @param {Incident[]} incidents
 */
function chart(slices, incidents) {
  const starts = slices.map((_, index) => index).filter((index) => index % SLICES_IN_A_BAR === 0);
  const bars = starts.map((start) => bar(slices.slice(start, start + SLICES_IN_A_BAR)));
  const highest = Math.max(0, ...bars.map(({ latency }) => latency));
  const floor = highest ? 76 : 0;
  const columns = bars.map(({ latency, tone, title }, x) => {
    const height = highest && (72 * latency) / highest;
    const column = { x: x + 0.12, width: 0.76 };
    return svg("g", {}, svg("title", {}, title), svg("rect", { ...column, class: "latency", y: 72 - height, height }), svg("rect", { ...column, class: tone, y: floor, height: 24 }));
  });
  const marks = incidents.filter(({ kind }) => kind !== "start").map(({ at }) => {
    const x = (bars.length * (Date.parse(at) - Date.parse(slices[0].from))) / DAY_MS;
    return svg("line", { class: "event", x1: x, x2: x, y1: 0, y2: floor + 24 });
  });
  const frame = { viewBox: `0 0 ${bars.length} ${floor + 24}`, height: floor + 24, preserveAspectRatio: "none", role: "img", "aria-label": "Availability and latency over the last day" };
  return h(
    "figure",
    { class: "chart" },
    highest > 0 && h("small", {}, `Latency, up to ${duration(highest)}, above availability`),
    svg("svg", frame, columns, marks),
    h("figcaption", {}, h("span", {}, "24 hours ago"), h("span", {}, "Now")),
  );
}
