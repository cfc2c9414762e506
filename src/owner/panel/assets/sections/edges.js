// Every edge, side by side over the last day.

/** @import { EdgeSummary, Health, KeptUpload } from "../types.js" */
import { h } from "preact";
import { isRemote, perform, read } from "../api.js";
import { live } from "../live.js";
import { button } from "../ui/controls.js";
import { confirmed } from "../ui/dialogs.js";
import { list } from "../ui/list.js";
import { badge, card, code, hint, onMachine } from "../ui/parts.js";
import { EDGE_NAMES, EdgeForm, WayBack } from "./edge-form.js";
import { chart, figures, highestLatency, incidentList } from "./history.js";
import { findingList, STATES } from "./state.js";

/** @typedef {EdgeSummary & Health} Edge */

/** @type {Record<EdgeSummary["source"], string>} */
const SOURCES = { flag: "First, by a flag", env: "First, by PUBLIC_ORIGIN", saved: "First", default: "First, by default", added: "Added" };
const SECRETS = { tunnel: "Cloudflare credentials file", tunnel_token: "Cloudflare tunnel token", openai_key_file: "OpenAI API key" };

/** @param {string[]} address may name an edge to offer */
export function edges([offered]) {
  const load = async () => {
    const status = await read("status");
    const healths = await Promise.all(status.edges.map(({ kind }) => read("health", { edge: kind })));
    return { status, all: status.edges.map((edge, index) => ({ ...edge, ...healths[index] })) };
  };
  return live(load, ({ status, all }) => [
    card("Edges", "Clients reach this machine through any of these. A client stays with the URL that it was given.", list(all, "", (edge) => describe(edge, all, status.local_url))),
    card("Add or switch", "It takes effect at once, and is saved for the next start.", onMachine("Edges are added, switched and removed", h(EdgeForm, { status, offered }))),
    !isRemote && keptSecrets(),
  ]);
}

/**
 * @param {Edge} edge
 * @param {Edge[]} all
 * @param {string} localUrl
 */
function describe({ kind, source, origin, phase, state, findings, history }, all, localUrl) {
  // An edge with no name of its own reports the gate's.
  const hasUrl = origin && (kind === "local" || `${origin}/mcp` !== localUrl);
  const name = EDGE_NAMES[kind];
  const { label, tone } = STATES[state];
  const isChecking = state === "needs_attention" && findings.every(({ severity }) => severity === "info");
  const remove = async () => {
    if (!(await confirmed(`Remove ${name}?`, hasUrl ? `Clients that use ${origin} stop working.` : "It is stopped and forgotten.", "Remove"))) return;
    const { left_users_handler } = await perform("edge.remove", { kind });
    if (left_users_handler) return { message: "Removed, but Funnel still leads here, through a handler that you made.", tone: "warn" };
    return kind === "external" ? { message: "Removed. Stop your proxy too, since edgeward can't.", tone: "warn" } : `Removed ${name}.`;
  };
  return {
    key: kind,
    title: [name, isChecking ? badge(phase === "up" ? "Checking" : "Starting", "warn") : badge(label, tone), badge(SOURCES[source])],
    detail: hasUrl && code(`${origin}/mcp`),
    body: [
      findings.length > 0 && h("div", { class: "inset" }, findingList(findings)),
      source !== "added" && tone !== "good" && h(WayBack, {}),
      (source === "flag" || source === "env") && !isRemote && hint("That overrides the first edge that you save here, until edgeward starts without it."),
      figures(history),
      // One scale for all, so that they can be compared by eye.
      chart(history, Math.max(...all.map(({ history }) => highestLatency(history)))),
      incidentList(history.incidents),
    ],
    actions: source === "added" && !isRemote && button("Remove", remove, { class: "danger", "aria-label": `Remove ${name}` }),
  };
}

function keptSecrets() {
  const describe = (/** @type {KeptUpload} */ { flag, in_use }) => {
    const remove = async () => {
      if (!(await confirmed(`Delete the ${SECRETS[flag]}?`, "To use that edge again, you will have to enter it again.", "Delete"))) return;
      await perform("edge.uploads", { remove: flag });
      return `Deleted the ${SECRETS[flag]}.`;
    };
    return { key: flag, title: [SECRETS[flag], in_use && badge("In use", "good")], actions: !in_use && button("Delete", remove, { class: "danger", "aria-label": `Delete the ${SECRETS[flag]}` }) };
  };
  return live(
    () => read("edge.uploads"),
    (kept) => kept.length > 0 && card("Kept secrets", "They stay when you switch, so that you can switch back.", list(kept, "", describe)),
  );
}
