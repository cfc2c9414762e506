// Adding an edge, switching to one, and switching back.

/** @import { Content } from "preact" */
/** @import { EdgeChange, EdgeKind, EdgeSummary, FileFlag, Status } from "../types.js" */
/** @import { Outcome } from "../ui/toasts.js" */
import { h } from "preact";
import { useState } from "preact/hooks";
import { perform, read } from "../api.js";
import { useLive } from "../live.js";
import { Store } from "../store.js";
import { button, choice, choices, form, input } from "../ui/controls.js";
import { actions, hint } from "../ui/parts.js";

const MAX_SECRET_BYTES = 64 * 1024;

/** @type {Record<EdgeKind, string>} */
export const EDGE_NAMES = {
  funnel: "Tailscale Funnel",
  cloudflare: "Cloudflare tunnel",
  quick: "Quick tunnel",
  acme: "Own TLS",
  openai: "OpenAI tunnel",
  external: "Your own proxy",
  local: "This machine only",
};

const origin = () => input("Public URL", { name: "origin", required: true, placeholder: "https://mcp.example.com", inputmode: "url" });

/**
 * @typedef {object} Option
 * @property {string} name
 * @property {string} about
 * @property {string} [flag] the switch that picks it
 * @property {{ flag: FileFlag, label: string, type: string }} [secret]
 * @property {(gate: string) => Content} [fields]
 */

/** @type {Option[]} */
const OPTIONS = [
  { name: EDGE_NAMES.funnel, about: "A fixed name, with a free Tailscale account.", flag: "funnel" },
  { name: EDGE_NAMES.quick, about: "No account. The URL changes at each start.", flag: "quick" },
  { name: EDGE_NAMES.cloudflare, about: "Your domain, with a credentials file.", secret: { flag: "tunnel", label: "Credentials file", type: "file" }, fields: origin },
  {
    name: "Cloudflare dashboard",
    about: "Your domain, with a tunnel's token.",
    secret: { flag: "tunnel_token", label: "Token, or the whole install command", type: "password" },
    fields: (gate) => [hint(`Route the tunnel's public hostname to \`${gate}\`.`), origin()],
  },
  { name: EDGE_NAMES.external, about: "nginx, Caddy or anything that ends TLS.", fields: (gate) => [hint(`Have it forward every path to \`${gate}\`.`), origin()] },
  { name: EDGE_NAMES.acme, about: "A public address with port 443 open.", flag: "acme", fields: () => [hint("The certificate comes from Let's Encrypt, whose terms you accept."), origin()] },
  {
    name: EDGE_NAMES.openai,
    about: "ChatGPT only, with no public URL.",
    secret: { flag: "openai_key_file", label: "API key", type: "password" },
    fields: () => input("Tunnel id", { name: "openai_tunnel", required: true, placeholder: "tunnel_…" }),
  },
  { name: EDGE_NAMES.local, about: "Publishes nothing, and stops all other edges.", flag: "local" },
];

/** @param {EdgeSummary} edge */
const works = ({ state }) => state === "ready" || state === "verified";

/** The first edge from before the last switch. */
const previous = new Store(/** @type {{ kind: EdgeKind, spec: unknown } | null} */ (null));

/**
 * It is never called a success: only a probe can tell, and the edge's row shows that.
 * @param {EdgeChange} change
 * @returns {Outcome}
 */
function inWords({ edge, findings, outranked, abandoned_proxy, previous_origin, removed }) {
  const name = EDGE_NAMES[edge.kind];
  if (outranked) return { message: `Saved, but not switched: ${name} was picked when edgeward started, and overrides it.`, tone: "warn" };
  const sentences = [
    findings.length ? `${name} is saved, but does not work. ${findings[0].message}` : `${name} is saved.`,
    !findings.length && edge.kind !== "local" && "It is now being checked.",
    removed.length > 0 && `It replaces ${removed.map((kind) => EDGE_NAMES[kind]).join(" and ")} too.`,
    previous_origin && `Clients that use ${previous_origin} must reconnect.`,
    abandoned_proxy && "Stop your own proxy, since edgeward can't.",
  ];
  return { message: sentences.filter(Boolean).join(" "), tone: findings.length ? "bad" : "plain" };
}

/** @param {object} parameters */
async function pick(parameters) {
  const [first] = (await read("status")).edges;
  const change = await perform("edge.pick", parameters);
  // After two bad switches, the way back still leads to what worked.
  if (change.edge.source !== "added" && !change.outranked && (works(first) || !previous.value)) previous.set({ kind: first.kind, spec: change.saved_before });
  return inWords(change);
}

export const switchToQuickTunnel = () => pick({ flags: { quick: true } });

export function WayBack() {
  const before = previous.use();
  const goBack = async () => {
    const change = await perform("edge.save", { spec: before?.spec });
    previous.set(null);
    return inWords(change);
  };
  return before && actions(button("Switch back", goBack), hint(`To what you had before: ${EDGE_NAMES[before.kind]}`));
}

/**
 * @param {Option} option
 * @param {FormData} values
 */
async function submit({ flag, secret }, values) {
  const { given = "", place, ...typed } = Object.fromEntries(values);
  const file = new Blob([given]);
  if (file.size > MAX_SECRET_BYTES) throw new Error("That file is over 64 KiB, so it holds no credentials. Pick the .json file from ~/.cloudflared.");
  const usesKept = given instanceof File ? !given.name : !given;
  const upload = secret && { flag: secret.flag, bytes: usesKept ? null : [...new Uint8Array(await file.arrayBuffer())] };
  return pick({ flags: { ...typed, ...(flag && { [flag]: true }) }, upload, beside: place === "beside" });
}

/** @param {{ status: Status, offered?: string }} props */
export function EdgeForm({ status: { edges, local_url }, offered }) {
  const [chosen, choose] = useState(OPTIONS.find(({ flag }) => offered && flag === offered));
  const { data: kept = [] } = useLive(() => read("edge.uploads"));
  const options = choices("Edge", OPTIONS.map((option) => choice(option.name, option.about, { name: "edge", checked: option === chosen, onChange: () => choose(option) })));
  if (!chosen) return [options];

  const [first, { secret }] = [edges[0], chosen];
  const isKept = kept.some(({ flag }) => flag === secret?.flag);
  const place = choices(
    "Place",
    choice(`Beside ${EDGE_NAMES[first.kind]}`, "Both run, and connected clients go on working.", { name: "place", value: "beside", defaultChecked: works(first) }),
    choice("In its place", "Clients of the old URL must reconnect.", { name: "place", value: "instead", defaultChecked: !works(first) }),
  );
  const fields = [
    chosen.fields?.(new URL(local_url).origin),
    secret && input(secret.label, { name: "given", type: secret.type, required: !isKept }),
    isKept && hint("Leave that empty to use the one that you gave before."),
    chosen.flag !== "local" && first.kind !== "local" && place,
  ];
  const save = async (/** @type {FormData} */ values) => {
    const outcome = await submit(chosen, values);
    choose(undefined);
    scrollTo(0, 0);
    return outcome;
  };
  return [options, h("div", { key: chosen.name }, form("Use this edge", save, ...fields))];
}
