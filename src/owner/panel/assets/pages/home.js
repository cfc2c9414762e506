// Home: what waits for the owner, the state, and the latest work.

/** @import { Health, Session, Status } from "../types.js" */
/** @import { Stage } from "../sections/stages.js" */
import { h } from "preact";
import { isRemote, read } from "../api.js";
import { prose } from "../format.js";
import { live } from "../live.js";
import { answered, requests } from "../sections/approvals.js";
import { passkeyButton } from "../sections/devices.js";
import { switchToQuickTunnel } from "../sections/edge-form.js";
import { runList } from "../sections/runs.js";
import { probeStage, stagePath } from "../sections/stages.js";
import { findingList, STATES } from "../sections/state.js";
import { button, copyField } from "../ui/controls.js";
import { list } from "../ui/list.js";
import { actions, card, hint, link } from "../ui/parts.js";

export function home() {
  const load = () => Promise.all([read("status"), read("approvals.list"), read("health"), read("runs.list", { limit: 3 })]);
  return live(load, ([status, waiting, health, { runs }]) => [
    requests(waiting.approvals),
    summary(status, health),
    runs.length > 0 && card("Latest work", "", runList(runs)),
    answered(waiting),
    status.findings.length > 0 && card("Findings", "", findingList(status.findings)),
    status.url !== status.local_url && setUp(),
  ]);
}

/**
 * @param {Status} status
 * @param {Health} health
 */
function summary(status, health) {
  const { label, tone, meaning } = status.paused ? PAUSED : STATES[status.state];
  const cause = !status.paused && status.findings.find(({ severity }) => severity === "error" || status.state === "needs_attention");
  // A pause and a waiting request have their buttons in view, and need no advice.
  const hasNextStep = cause || (!status.paused && status.state !== "verified" && status.approvals_waiting === 0);
  return h(
    "section",
    { class: `card hero ${tone}`, "aria-label": "State", key: "state" },
    h("h2", {}, label),
    hint(cause ? cause.message : meaning),
    hasNextStep && h("div", { class: "notice" }, h("p", {}, h("strong", {}, "Next: "), prose(cause ? cause.remedy : status.next_step, { links: true })), actions(shortcuts(status))),
    stagePath(path(status, health)),
    copyField("MCP URL", status.url),
  );
}

const PAUSED = { label: "Paused", tone: "warn", meaning: "Every call is refused until you press Resume." };

/** @param {Status} status */
function shortcuts({ state, clients, edge, next_step }) {
  const quick = next_step.includes("`edgeward --quick`") && !isRemote && button("Use a quick tunnel", switchToQuickTunnel, { class: "primary" });
  if (state === "blocked") return [quick, link("Pick another edge", "#settings/edges")];
  if (state === "needs_attention") return [quick, link("Open Doctor", "#settings/doctor")];
  return clients === 0 && link("Connect a client", edge.kind === "local" ? "#connect/local-clients" : "#connect");
}

/**
 * @param {Status} status
 * @param {Health} health
 * @returns {Stage[]}
 */
function path({ state, edge, clients }, { last_probe }) {
  /** @type {Stage} */
  const client = { name: "Client", tone: state === "verified" ? "good" : "plain", note: state === "verified" ? "working" : clients ? "no call" : "none" };
  if (edge.phase === "up" && last_probe) return [client, ...last_probe.stages.filter(({ step }) => step !== "url").map(probeStage)];
  /** @type {Stage} */
  const gate = { name: "Gate", tone: "good", note: "up" };
  if (edge.kind === "local") return [client, gate];
  /** @type {Stage[]} */
  const outside = edge.kind === "openai" ? [] : ["DNS", "TCP", "TLS"].map((name) => ({ name, tone: "plain" }));
  /** @type {Record<typeof edge.phase, Stage["tone"]>} */
  const tones = { up: outside.length ? "plain" : "good", starting: "warn", failing: "bad", blocked: "bad", off: "plain" };
  return [client, ...outside, { name: "Edge", tone: tones[edge.phase], note: edge.phase }, gate];
}

function setUp() {
  const load = () => Promise.all([read("session.get"), read("devices.list"), read("notify.list")]);
  return live(load, ([session, { devices, door_open }, { targets }]) => {
    const steps = [
      door_open && passkeyStep(session, devices.length),
      targets.length === 0 && { key: "notices", title: "Get notifications", detail: "Hear at once of a request, or of an edge that is down.", href: "#settings/notifications" },
    ].flatMap((step) => step || []);
    return steps.length > 0 && card("Finish setting up", "", list(steps, "", (step) => step));
  });
}

/**
 * @param {Session} session
 * @param {number} devices
 */
function passkeyStep({ can_enrol, has_passkey }, devices) {
  if (!isRemote) return devices === 0 && { key: "phone", title: "Take this panel with you", detail: "Scan a QR code with your phone.", href: "#settings/devices" };
  return can_enrol && !has_passkey && { key: "passkey", title: "Approve with one touch", detail: "A passkey stands in for the passphrase.", actions: passkeyButton() };
}
