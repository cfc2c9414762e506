// Edge: see the one in use, switch to another, and run doctor.

/** @import { Content } from "../dom.js" */
/** @import { EdgeReport, Status } from "../types.js" */
import { perform } from "../api.js";
import { fill, h } from "../dom.js";
import { live } from "../live.js";
import { doctor } from "../sections/doctor.js";
import { badge, card, checkbox, findingList, form, hint, input, list, tabs } from "../widgets.js";

const NAMES = {
  funnel: "Tailscale Funnel",
  cloudflare: "Cloudflare tunnel",
  quick: "Quick tunnel",
  acme: "Own TLS",
  openai: "OpenAI tunnel",
  external: "Your own proxy",
  local: "This machine only",
};
const SOURCES = { flag: "chosen by a flag", env: "chosen by PUBLIC_ORIGIN", saved: "saved", default: "the default" };

const origin = () => input("Public URL", { name: "origin", required: true, placeholder: "https://mcp.example.com" });
const pasted = (/** @type {string} */ label) => input(label, { name: "secret", type: "password", required: true });

/**
 * `flag` is the switch that picks it, and `upload` the flag that its secret belongs to.
 * @type {{ name: string, about: string, flag?: string, upload?: string, fields?: (gate: string) => Content }[]}
 */
const CHOICES = [
  { name: NAMES.funnel, about: "A fixed name, with a free Tailscale account.", flag: "funnel" },
  { name: NAMES.quick, about: "No account. The URL changes at each start.", flag: "quick" },
  {
    name: NAMES.cloudflare,
    about: "Your domain, with a credentials file.",
    upload: "tunnel",
    fields: () => [origin(), input("Credentials file", { name: "secret", type: "file", required: true })],
  },
  {
    name: "Cloudflare dashboard",
    about: "Your domain, with a tunnel's token.",
    upload: "tunnel_token",
    fields: (gate) => [hint(`Route the tunnel's public hostname to \`${gate}\`.`), origin(), pasted("Token, or the whole install command")],
  },
  {
    name: NAMES.external,
    about: "nginx, Caddy or anything that ends TLS.",
    fields: (gate) => [hint(`Have it forward every path to \`${gate}\`.`), origin()],
  },
  {
    name: NAMES.acme,
    about: "A public address with port 443 open.",
    flag: "acme",
    fields: () => [hint("The certificate comes from Let's Encrypt, whose terms you accept."), origin()],
  },
  {
    name: NAMES.openai,
    about: "ChatGPT only, with no public URL.",
    upload: "openai_key_file",
    fields: () => [input("Tunnel id", { name: "openai_tunnel", required: true, placeholder: "tunnel_…" }), pasted("API key")],
  },
  { name: NAMES.local, about: "Publishes nothing.", flag: "local" },
];

/** @param {EdgeReport} edge */
export function edgeInWords({ kind, source }) {
  return `${NAMES[kind]}, ${SOURCES[source]}`;
}

/** @param {string} [tab] */
export function edge(tab) {
  const inUse = () => card("In use", "", live(() => perform("status"), current));
  return tabs("edge", { Choose: () => [inUse(), chooser()], Doctor: doctor }, tab);
}

/** @param {Status} status */
function current({ edge, url, findings }) {
  const tone = edge.phase === "up" ? "good" : edge.phase === "starting" ? "warn" : "bad";
  const outranks = edge.source === "flag" || edge.source === "env";
  return [
    list([edge], "", () => ({ title: edgeInWords(edge), detail: h("code", {}, url), actions: badge(edge.phase, tone) })),
    outranks && hint("That outranks what you save here, until edgeward starts without it."),
    findings.length > 0 && findingList(findings),
  ];
}

function chooser() {
  const details = h("div", { class: "stack" });
  const choices = CHOICES.map((choice) => {
    const change = async () => {
      const gate = (await perform("status")).local_url.replace(/\/mcp$/, "");
      fill(details, form("Switch to it", (values) => pick(choice, values), choice.fields?.(gate)));
    };
    return checkbox([h("strong", {}, choice.name), h("small", {}, choice.about)], { type: "radio", name: "edge", change });
  });
  return card("Switch", "It takes effect at once, and is saved for the next start.", h("div", { class: "choices", role: "radiogroup", "aria-label": "Edge" }, choices), details);
}

/**
 * @param {typeof CHOICES[number]} choice
 * @param {FormData} values
 */
async function pick({ flag, upload }, values) {
  const { secret, ...typed } = Object.fromEntries(values);
  const file = new Blob([secret ?? ""]);
  if (file.size > 65536) throw new Error("That file is over 64 KiB, so it holds no credentials. Pick the .json file from ~/.cloudflared.");
  const bytes = [...new Uint8Array(await file.arrayBuffer())];
  const change = await perform("edge.pick", { flags: { ...typed, ...(flag && { [flag]: true }) }, upload: upload && { flag: upload, bytes } });
  if (change.outranked) return `Saved, but not switched: ${edgeInWords(change.edge)}, outranks it.`;
  if (change.abandoned_proxy) return `Switched. Your proxy at ${change.abandoned_proxy} still forwards to the gate. Stop it, since edgeward can't.`;
  return change.previous_origin ? "Switched. The URL has changed, so clients must reconnect." : "Switched.";
}
