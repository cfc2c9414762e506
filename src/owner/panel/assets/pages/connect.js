// Connect: exactly what each client asks for, and how far its attempt got.

/** @import { Content } from "preact" */
/** @import { Credentials } from "../types.js" */
import { h } from "preact";
import { isRemote, read } from "../api.js";
import { live } from "../live.js";
import { attempts, documents, signIn } from "../sections/sign-in.js";
import { copyField } from "../ui/controls.js";
import { card, empty, hint, onMachine, qrCode, tabs } from "../ui/parts.js";

/** @typedef {{ steps: string[], fields: (url: string) => Content, needsSecret?: boolean }} Chat */

const APPROVE = "On the page that opens, pick a profile, and approve with your passkey or passphrase.";
const SECRET = { secret: true };
const name = () => copyField("Name", "edgeward");

/** @type {Record<string, Chat>} */
const CHATS = {
  Claude: {
    steps: ["In Claude, open Settings, Connectors, Add custom connector.", "Fill in these fields, leave Advanced settings empty, and press Connect."],
    fields: (url) => [name(), copyField("Remote MCP server URL", url)],
  },
  ChatGPT: {
    steps: ["In ChatGPT's settings, turn on Developer mode, then create a connector (also called an app).", "Fill in these fields, and choose OAuth as authentication."],
    fields: (url) => [name(), copyField("MCP server URL", url), copyField("Registration URL, if asked", new URL("/register", url).href)],
  },
  Grok: {
    steps: ["Open grok.com/connectors, and add a custom connector.", "Fill in these fields."],
    fields: (url) => [name(), copyField("Server URL", url)],
  },
  Gemini: {
    steps: ["In Gemini, open Connected apps, and add a custom app.", "Fill in the link, and under Advanced settings the client id and secret."],
    fields: (url) => copyField("Custom app link", url),
    needsSecret: true,
  },
  "Gemini Enterprise": {
    steps: ["In Gemini Enterprise, add a custom MCP server.", "Fill in these fields."],
    fields: (url) => [copyField("MCP server URL", url), copyField("Authorization URL", new URL("/authorize", url).href), copyField("Token URL", new URL("/token", url).href)],
    needsSecret: true,
  },
};

/** @param {string[]} address */
export function connect(address) {
  const sections = Object.entries(CHATS).map(([name, chat]) => [name, () => [hosted(name, chat), attempts(), instructions(), signIn()]]);
  return tabs("connect", { ...Object.fromEntries(sections), "Local clients": () => [local(), attempts(), signIn(), documents()] }, address);
}

/** @param {(credentials: Credentials) => Content} draw */
const credentials = (draw) => live(() => read("credentials"), draw);

/**
 * @param {string} name
 * @param {Chat} chat
 */
function hosted(name, { steps, fields, needsSecret }) {
  const secrets = (/** @type {Credentials} */ { client_id, client_secret, passphrase }) => [
    needsSecret && [copyField("Client ID", client_id), copyField("Client secret", client_secret, SECRET)],
    copyField("Passphrase", passphrase, SECRET),
  ];
  const region = live(
    () => Promise.all([read("connect.guide"), read("status")]),
    ([{ qr_code }, { edges, local_url }]) => {
      if (name === "ChatGPT" && edges.some(({ kind }) => kind === "openai")) return empty("In ChatGPT, create a connector and pick your tunnel. It needs no URL and no passphrase.");
      const [url, ...others] = edges.flatMap(({ origin }) => (origin ? `${origin}/mcp` : [])).filter((url) => url !== local_url);
      if (!url) return h("p", { class: "empty" }, `${name} needs a public URL, and there is none yet. `, h("a", { href: "#settings/edges" }, "Pick an edge"), ".");
      const howTo = h("ol", { class: "steps" }, [...steps, APPROVE].map((step) => h("li", {}, step)));
      return [
        h("div", { class: "beside" }, howTo, !isRemote && qrCode(qr_code, "The URL, for your phone")),
        h("div", {}, fields(url), !isRemote && credentials(secrets)),
        needsSecret && onMachine("The client id and secret are shown"),
        others.length > 0 && hint(`Your other edges work too: \`${others.join("`, `")}\``),
      ];
    },
  );
  return card(`Connect ${name}`, "", region);
}

function instructions() {
  const region = live(
    () => read("connect.guide"),
    ({ instructions }) => copyField("Instructions", instructions, { block: true }),
  );
  return card("Instructions for the chat", "Some chats drop a server's own instructions. Paste these into a project or your custom instructions.", region);
}

function local() {
  const recipes = live(
    () => read("connect.guide"),
    ({ local_clients }) => local_clients.map(({ client, place, text }) => h("div", {}, copyField(client, text, { block: true }), hint(`${place}.`))),
  );
  const overHttp = (/** @type {Credentials} */ { url, passphrase }) => h("div", {}, copyField("MCP URL", url), copyField("Passphrase", passphrase, SECRET));
  return [
    card("Clients on this machine", "They start `edgeward bridge`, which needs no edge and no token. Each then shows under Access, where you can limit or revoke it.", recipes),
    !isRemote && card("Clients that take a URL", "They open a page that asks for the passphrase.", credentials(overHttp)),
  ];
}
