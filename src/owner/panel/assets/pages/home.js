// Home: the state, the one next step, the path from client to gate, and the last day.

/** @import { Health, State, Status } from "../types.js" */
/** @import { Stage } from "../sections/stages.js" */
/** @import { Tone } from "../widgets.js" */
import { perform } from "../api.js";
import { h } from "../dom.js";
import { prose } from "../format.js";
import { live } from "../live.js";
import { lastDay } from "../sections/history.js";
import { probeStage, stagePath } from "../sections/stages.js";
import { card, copyField, findingList, hint } from "../widgets.js";
import { edgeInWords } from "./edge.js";

/** @type {Record<State, { label: string, tone: Tone, meaning: string }>} */
export const STATES = {
  not_configured: { label: "Not running", tone: "plain", meaning: "" },
  blocked: { label: "Blocked", tone: "bad", meaning: "The edge can't go on without you." },
  needs_attention: { label: "Needs attention", tone: "warn", meaning: "Nothing proves yet that clients can reach this machine." },
  ready: { label: "Ready", tone: "good", meaning: "The path works. No client has made a call through it yet." },
  verified: { label: "Verified", tone: "good", meaning: "A real client's call has come through." },
};

export function home() {
  const load = () => Promise.all([perform("status"), perform("health")]);
  return live(load, ([status, health]) => [
    summary(status, health),
    status.findings.length > 0 && card("Findings", "", findingList(status.findings)),
    card("The last day", "", lastDay(health.history)),
  ]);
}

/**
 * @param {Status} status
 * @param {Health} health
 */
function summary(status, health) {
  const { label, tone, meaning } = STATES[status.state];
  const cause = status.findings.find(({ severity }) => severity === "error");
  return h(
    "section",
    { class: `card hero ${status.paused ? "warn" : tone}`, "aria-label": "State" },
    h("h2", {}, status.paused ? `${label}, and paused` : label),
    hint(cause?.message ?? meaning),
    h("div", { class: "next" }, h("p", {}, h("strong", {}, "Next: "), prose(status.next_step)), shortcut(status)),
    stagePath(path(status, health)),
    h("div", {}, h("div", { class: "copy" }, h("span", {}, "Edge"), h("p", {}, edgeInWords(status.edge))), copyField("MCP URL", status.url)),
  );
}

/** @param {Status} status */
function shortcut({ state, clients, edge, paused }) {
  if (paused) return null;
  if (state === "blocked") return h("a", { href: "#edge" }, "Pick another edge");
  if (state === "needs_attention") return h("a", { href: "#edge/doctor" }, "Open doctor");
  return clients === 0 && h("a", { href: edge.kind === "local" ? "#connect/local-clients" : "#connect" }, "Connect a client");
}

/**
 * @param {Status} status
 * @param {Health} health
 * @returns {Stage[]}
 */
function path({ state, edge, clients }, { last_probe }) {
  /** @type {Stage} */
  const client = { name: "Client", tone: state === "verified" ? "good" : "plain", note: state === "verified" ? "working" : clients ? "no call yet" : "none yet" };
  if (edge.phase === "up" && last_probe) return [client, ...last_probe.stages.filter(({ step }) => step !== "url").map(probeStage)];
  /** @type {Stage} */
  const gate = { name: "Gate", tone: "good", note: "up" };
  if (edge.kind === "local") return [client, gate];
  /** @type {Stage[]} */
  const outside = edge.kind === "openai" ? [] : ["DNS", "TCP", "TLS"].map((name) => ({ name, tone: "plain" }));
  /** @type {Record<typeof edge.phase, Tone>} */
  const tones = { up: "good", starting: "warn", failing: "bad", blocked: "bad", off: "plain" };
  return [client, ...outside, { name: "Edge", tone: tones[edge.phase], note: edge.phase }, gate];
}
