// How far each client's sign-in got, and what it may use for that.

/** @import { Attempt, ClientDocument } from "../types.js" */
/** @import { Stage } from "./stages.js" */
import { h } from "preact";
import { isRemote, perform, read } from "../api.js";
import { prose, when } from "../format.js";
import { live } from "../live.js";
import { button, form, input } from "../ui/controls.js";
import { confirmed } from "../ui/dialogs.js";
import { list } from "../ui/list.js";
import { actions, card, code, hint, named, onMachine } from "../ui/parts.js";
import { stagePath } from "./stages.js";

const STEPS = { discovery: "Discovery", registration: "Register", consent: "Consent", token: "Token", first_call: "First call" };

export function attempts() {
  const region = live(
    () => Promise.all([read("connect.guide"), read("callbacks", "list")]),
    ([{ attempts }, { callbacks }]) => {
      const keyed = attempts.slice(0, 6).map((attempt, index) => ({ attempt, twin: attempts.slice(0, index).filter(({ client }) => client === attempt.client).length }));
      return list(keyed, "Waiting for a client. Its progress shows here as it connects.", ({ attempt, twin }) => ({ key: `${twin} ${attempt.client}`, ...describe(attempt, callbacks) }));
    },
  );
  return card("Recent attempts", "", region);
}

/**
 * @param {Attempt} attempt
 * @param {string[]} allowed
 */
function describe({ client, reached, at, refusal }, allowed) {
  const done = Object.keys(STEPS).indexOf(reached);
  /** @type {Stage[]} */
  const stages = Object.entries(STEPS).map(([step, name], index) => ({ name, tone: refusal?.step === step ? "bad" : index <= done ? "good" : "plain" }));
  const callback = refusal?.callback;
  const isAllowed = callback && allowed.includes(callback);
  const allow = async () => {
    const consequence = `Anybody can make an attempt appear here. Allow it only if you started this one, and trust ${callback}`;
    if (!(await confirmed("Allow this callback?", consequence, "Allow callback"))) return;
    await perform("callbacks", { add: callback });
    return "Allowed. Connect again from the client.";
  };
  return {
    title: named(client),
    detail: when(at),
    body: [
      stagePath(stages),
      refusal && h("p", { class: "fault" }, prose(refusal.reason), " ", callback && code(callback)),
      callback && (isAllowed ? hint("Allowed since. Connect again from the client.") : onMachine("A callback is allowed")),
    ],
    actions: callback && !isAllowed && !isRemote && button("Allow…", allow),
  };
}

export function signIn() {
  const rotate = async () => {
    const consequence = "Every passkey is removed, and every browser outside is signed out. Connected clients stay connected; one that was given the client secret needs the new one when it next refreshes its token.";
    if (!(await confirmed("Replace the passphrase and client secret?", consequence, "Replace"))) return;
    await perform("credentials", { rotate: true });
    return "Replaced the passphrase and the client secret.";
  };
  const describe = (/** @type {string} */ url) => ({
    key: url,
    title: code(url),
    actions: button("Remove", () => perform("callbacks", { remove: url }).then(() => `Removed ${url}.`), { class: "danger", "aria-label": `Remove ${url}` }),
  });
  return card(
    "Sign-in",
    "A sign-in returns only to the known clients, to loopback, and to callbacks that you allow.",
    live(
      () => read("callbacks", "list"),
      ({ callbacks }) => list(callbacks, "", describe),
    ),
    onMachine("The passphrase is shown and replaced", actions(button("Replace passphrase and secret", rotate))),
  );
}

export function documents() {
  const describe = (/** @type {ClientDocument} */ { url, name }) => {
    const remove = async () => {
      if (!(await confirmed(`Remove ${name}?`, "Its client is revoked, and can't sign in again.", "Remove"))) return;
      await perform("clients.documents", { remove: url });
      return `Removed ${name}.`;
    };
    return { key: url, title: named(name), detail: code(url), actions: button("Remove", remove, { class: "danger", "aria-label": `Remove ${url}` }) };
  };
  const add = (/** @type {FormData} */ values) => perform("clients.documents", { add: values.get("url") }).then(() => "Added. Connect again from the client.");
  return card(
    "Client documents",
    "For a client that names itself by a URL. Those of the known clients are built in.",
    live(
      () => read("clients.documents", "list"),
      ({ documents, refused_callbacks }) => [list(documents, "", describe), refused_callbacks.map((url) => h("p", { class: "hint" }, "Its callback ", code(url), " is not allowed yet."))],
    ),
    onMachine("A document is added", form("Add document", add, input("Document URL", { name: "url", required: true, placeholder: "https://app.example.com/client.json" }))),
  );
}
