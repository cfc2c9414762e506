// Other MCP servers behind the same gate.

/** @import { Provider } from "../types.js" */
/** @import { Tone } from "../ui/parts.js" */
import { h } from "preact";
import { isRemote, perform, read } from "../api.js";
import { count, prose } from "../format.js";
import { live } from "../live.js";
import { button, checkbox, form, input, textarea } from "../ui/controls.js";
import { confirmed, dialog } from "../ui/dialogs.js";
import { list } from "../ui/list.js";
import { actions, badge, card, code, hint, onMachine } from "../ui/parts.js";
import { diffLines } from "./diff.js";

/** @type {Record<Provider["state"], Tone>} */
const TONES = { off: "plain", starting: "warn", ready: "good", down: "bad", blocked: "bad" };

const secretsField = () => textarea("Secrets, one a line", { name: "secrets", placeholder: "API_KEY=… for a command\nAuthorization: Bearer … for a URL" });

export function providers() {
  const add = async (/** @type {FormData} */ values) => {
    const { name, served, sign_in } = await perform("providers.add_typed", Object.fromEntries(values));
    return sign_in === "needed" ? { message: `Added ${name}. Sign in to get its tools.`, tone: "warn" } : `Added ${name}, with ${count(served, "tool")}.`;
  };
  const region = live(
    () => read("providers.list"),
    ({ providers }) => list(providers, "None yet. `edgeward providers import FILE` reads the servers that another app has.", describe),
    { everyMs: 3000 },
  );
  const fields = [input("Name", { name: "name", required: true, placeholder: "notes" }), input("Command or URL", { name: "source", required: true, placeholder: "https://other.example.com/mcp" }), secretsField()];
  return [
    card("Providers", "Their tools appear as `NAME__TOOL`. A tool that is new or has changed is held back until you accept it.", region),
    card("Add a provider", "A command runs with all your rights, outside the sandbox. For a browser, type `playwright`.", onMachine("A provider is added or changed", form("Add provider", add, ...fields))),
  ];
}

/** @param {Provider} provider */
function describe(provider) {
  const { name, source, state, fault, served, held_back, stderr, sign_in } = provider;
  const remove = async () => {
    if (!(await confirmed(`Remove ${name}?`, "Its secrets and pinned tools go with it.", "Remove"))) return;
    await perform("providers.remove", { name });
    return `Removed ${name}.`;
  };
  return {
    key: name,
    title: [name, badge(state, TONES[state]), badge(count(served, "tool")), held_back > 0 && badge(`${held_back} held back`, "warn")],
    detail: code(source),
    body: fault && [h("p", { class: "fault" }, prose(fault)), stderr.length > 0 && h("pre", { "aria-label": "What it last printed" }, stderr.join("\n"))],
    actions: [
      sign_in && button(sign_in === "done" ? "Sign in again" : "Sign in", () => signIn(provider), { class: sign_in === "done" ? null : "primary", "aria-label": `Sign in to ${name}` }),
      !isRemote && [
        held_back > 0 && button("Review", () => review(provider), { class: "primary", "aria-label": `Review ${name}` }),
        button("Tools", () => chooseTools(provider), { "aria-label": `Tools of ${name}` }),
        button("Secrets", () => setSecrets(provider), { "aria-label": `Secrets of ${name}` }),
      ],
      button("Remove", remove, { class: "danger", "aria-label": `Remove ${name}` }),
    ],
  };
}

/**
 * The owner follows a link, since a phone blocks a tab that opens after a request.
 * @param {Provider} provider
 */
async function signIn({ name }) {
  const { url } = await perform("providers.login", { name, from_afar: isRemote });
  const content = (/** @type {() => void} */ close) => [
    hint("Its tools come on by themselves once you have signed in."),
    actions(h("a", { class: "button", href: url, target: "_blank", rel: "noreferrer", onClick: () => setTimeout(close) }, `Continue to ${new URL(url).host}`)),
  ];
  await dialog(`Sign in to ${name}`, content);
}

/** @param {Provider} provider */
function review({ name, digest, tools }) {
  const changed = tools.filter(({ difference }) => difference.length);
  const content = (/** @type {(outcome: string) => void} */ close) => [
    changed.map(({ tool, flagged, difference }) => [h("div", { class: "title" }, tool, flagged && badge("Addresses the model", "warn")), diffLines(difference.join("\n"))]),
    actions(button("Accept", () => perform("providers.accept", { name, digest }).then(() => close(`Accepted the changes in ${name}.`)), { class: "primary" })),
  ];
  return dialog(`Changes in ${name}`, content, { wide: true });
}

/** @param {Provider} provider */
function chooseTools({ name, tools }) {
  const content = (/** @type {(outcome: string) => void} */ close) => {
    const rows = list(tools, "It offers no tools.", ({ tool, description, fault, allowed, read_only }) => ({
      key: tool,
      title: code(tool),
      detail: fault ? h("span", { class: "fault" }, `Held back: ${fault}`) : description,
      actions: [checkbox("Allowed", { name: "allow", value: tool, defaultChecked: allowed }), checkbox("Read-only", { name: "read_only", value: tool, defaultChecked: read_only })],
    }));
    const save = async (/** @type {FormData} */ values) => {
      const allow = values.getAll("allow");
      await perform("providers.tools", { name, ...(allow.length === tools.length ? { allow_all: true } : { allow }), read_only: values.getAll("read_only") });
      close(`Saved the tools of ${name}.`);
    };
    return form("Save", save, hint("Clients with the observe profile get only the tools that you mark read-only."), h("div", { class: "whole scrolls" }, rows));
  };
  return dialog(`Tools of ${name}`, content, { wide: true });
}

/** @param {Provider} provider */
function setSecrets({ name, secrets }) {
  const content = (/** @type {(outcome: string) => void} */ close) => {
    const save = (/** @type {FormData} */ values) => perform("providers.secrets_typed", { name, secrets: values.get("secrets") }).then(() => close(`Saved. ${name} starts again with them.`));
    const kept = secrets.length ? `It has \`${secrets.join("`, `")}\`. Those that you leave out stay, and an empty value removes one.` : "It has none yet.";
    return form("Save", save, hint(kept), secretsField());
  };
  return dialog(`Secrets of ${name}`, content);
}
