// Connect: exactly what each client asks for, and how far its attempt got.

/** @import { Content } from "../dom.js" */
/** @import { Attempt, Credentials, Guide } from "../types.js" */
/** @import { Stage } from "../sections/stages.js" */
import { perform } from "../api.js";
import { h } from "../dom.js";
import { prose, when } from "../format.js";
import { live } from "../live.js";
import { stagePath } from "../sections/stages.js";
import { button, card, confirmed, copyField, empty, hint, list, tabs } from "../widgets.js";

/** @typedef {{ steps: string[], fields: (credentials: Credentials) => Content }} Chat */

const APPROVE = "On the page that opens, pick a profile and enter your passphrase.";
const secret = { secret: true };

/** @type {Record<string, Chat>} */
const CHATS = {
  Claude: {
    steps: ["In Claude, open Settings, Connectors, Add custom connector.", "Fill in these fields, leave Advanced settings empty, and press Connect."],
    fields: ({ url }) => [copyField("Name", "edgeward"), copyField("Remote MCP server URL", url)],
  },
  ChatGPT: {
    steps: ["In ChatGPT's settings, turn on Developer mode, then create a connector (also called an app).", "Fill in these fields, and choose OAuth as authentication."],
    fields: ({ url }) => [copyField("Name", "edgeward"), copyField("MCP server URL", url), copyField("Registration URL, if asked", url.replace(/mcp$/, "register"))],
  },
  Grok: {
    steps: ["Open grok.com/connectors, and add a custom connector.", "Fill in these fields."],
    fields: ({ url }) => [copyField("Name", "edgeward"), copyField("Server URL", url)],
  },
  Gemini: {
    steps: ["In Gemini, open Connected apps, and add a custom app.", "Fill in the link, and under Advanced settings the client id and secret."],
    fields: ({ url, client_id, client_secret }) => [copyField("Custom app link", url), copyField("Client ID", client_id), copyField("Client secret", client_secret, secret)],
  },
};

const STEPS = { discovery: "Discovery", registration: "Registration", consent: "Consent", token: "Token", first_call: "First call" };

/** @param {string} [tab] */
export function connect(tab) {
  const sections = Object.entries(CHATS).map(([name, chat]) => [name, () => [hosted(name, chat), attempts(), instructions(), signIn()]]);
  return tabs("connect", { ...Object.fromEntries(sections), "Local clients": local }, tab);
}

/**
 * @param {string} name
 * @param {Chat} chat
 */
function hosted(name, { steps, fields }) {
  const load = async () => {
    const [credentials, { qr_code }, status] = await Promise.all([perform("credentials"), perform("connect.guide"), perform("status")]);
    return { credentials, qr_code, isPublic: status.url !== status.local_url, isTunnel: status.edge.kind === "openai" };
  };
  const draw = (/** @type {Awaited<ReturnType<typeof load>>} */ { credentials, qr_code, isPublic, isTunnel }) => {
    if (isTunnel && name === "ChatGPT") return empty("In ChatGPT, create a connector and pick your tunnel. It needs no URL and no passphrase.");
    if (!isPublic) return h("p", { class: "empty" }, `${name} needs a public URL, and there is none yet. `, h("a", { href: "#edge" }, "Pick an edge"), ".");
    const howTo = h("ol", { class: "steps" }, [...steps, APPROVE].map((step) => h("li", {}, step)));
    const code = h("img", { src: `data:image/svg+xml,${encodeURIComponent(qr_code)}`, alt: "QR code of the MCP URL", width: 148, height: 148 });
    return [
      h("div", { class: "beside" }, howTo, h("figure", {}, code, h("figcaption", {}, "The URL, for your phone"))),
      h("div", {}, fields(credentials), copyField("Passphrase", credentials.passphrase, secret)),
    ];
  };
  return card(`Connect ${name}`, "", live(load, draw));
}

function attempts() {
  const region = live(
    () => Promise.all([perform("connect.guide"), perform("callbacks", "list")]),
    ([{ attempts }, { callbacks }]) =>
      attempts.length ? attempts.slice(0, 6).map((one) => attempt(one, callbacks)) : empty("Waiting for a client. Its progress shows here as it connects."),
  );
  return card("Recent attempts", "", region);
}

/**
 * @param {Attempt} attempt
 * @param {string[]} allowed
 */
function attempt({ client, reached, at, refusal }, allowed) {
  const done = Object.keys(STEPS).indexOf(reached);
  /** @type {Stage[]} */
  const stages = Object.entries(STEPS).map(([step, name], index) => ({ name, tone: refusal?.step === step ? "bad" : index <= done ? "good" : "plain" }));
  const callback = refusal?.callback;
  const allow = async () => {
    const consequence = `Anybody can make an attempt appear here. Allow it only if you started this one, and trust ${callback}`;
    if (!(await confirmed("Allow this callback?", consequence, "Allow callback"))) return;
    await perform("callbacks", { add: callback });
    return "Allowed. Connect again from the client.";
  };
  return h(
    "div",
    { class: "attempt" },
    h("div", { class: "heading" }, h("strong", {}, h("bdi", {}, client)), h("small", {}, when(at))),
    stagePath(stages),
    refusal && h("p", { class: "fault" }, prose(refusal.reason), " ", callback && h("code", {}, callback)),
    callback && (allowed.includes(callback) ? hint("Allowed since. Connect again from the client.") : h("div", {}, button("Allow…", allow, { "data-key": callback }))),
  );
}

function instructions() {
  const load = async () => (await perform("connect.guide")).instructions;
  return card(
    "Instructions for the chat",
    "Some chats drop a server's own instructions. Paste these into a project or your custom instructions.",
    live(load, (text) => copyField("Instructions", text, { block: true })),
  );
}

function signIn() {
  const rotate = async () => {
    const consequence = "Connected clients stay connected. One that was given the client secret needs the new one within a day.";
    if (!(await confirmed("Replace the passphrase and client secret?", consequence, "Replace"))) return;
    await perform("credentials", { rotate: true });
    return "Replaced the passphrase and the client secret.";
  };
  const describe = (/** @type {string} */ url) => ({
    title: h("code", {}, url),
    actions: button("Remove", () => perform("callbacks", { remove: url }), { class: "danger", "aria-label": `Remove ${url}` }),
  });
  return card(
    "Sign-in",
    "Approvals return only to the known clients, to loopback, and to callbacks that you allow.",
    live(
      () => perform("callbacks", "list"),
      ({ callbacks }) => callbacks.length > 0 && list(callbacks, "", describe),
    ),
    h("div", { class: "actions" }, button("Replace passphrase and secret", rotate)),
  );
}

function local() {
  const draw = (/** @type {Guide["local_clients"]} */ recipes) =>
    recipes.map(({ client, place, text }) => h("div", {}, copyField(client, text, { block: true }), hint(`${place}.`)));
  return card(
    "Clients on this machine",
    "They start `edgeward bridge`, which needs no edge and no token. Each then shows under Access, where you can limit or revoke it.",
    live(async () => (await perform("connect.guide")).local_clients, draw),
  );
}
