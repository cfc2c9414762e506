// Other MCP servers behind the same gate.

/** @import { Provider } from "../types.js" */
/** @import { Tone } from "../widgets.js" */
import { perform } from "../api.js";
import { h } from "../dom.js";
import { count } from "../format.js";
import { live } from "../live.js";
import { badge, button, card, checkbox, confirmed, dialog, form, hint, input, list } from "../widgets.js";
import { diff } from "./diff.js";

/** @type {Record<Provider["state"], Tone>} */
const TONES = { off: "plain", starting: "warn", ready: "good", down: "bad", blocked: "bad" };

export function providers() {
  const add = async (/** @type {FormData} */ values) => {
    const { name, served } = await perform("providers.add_typed", Object.fromEntries(values));
    return `Added ${name}, with ${count(served, "tool")}.`;
  };
  const secrets = h("textarea", { name: "secrets", rows: 2, spellcheck: "false", placeholder: "API_KEY=… for a command\nAuthorization: Bearer … for a URL" });
  return [
    card(
      "Providers",
      "Their tools appear as `NAME__TOOL`. A tool that is new or has changed is held back until you accept it.",
      live(
        () => perform("providers.list"),
        ({ providers }) => list(providers, "None yet. `edgeward providers import FILE` reads the servers that another app has.", describe),
      ),
    ),
    card(
      "Add a provider",
      "A command runs with all your rights, outside the sandbox.",
      form(
        "Add provider",
        add,
        input("Name", { name: "name", required: true, placeholder: "notes" }),
        input("Command or URL", { name: "source", required: true, placeholder: "https://other.example.com/mcp" }),
        h("label", { class: "field whole" }, h("span", {}, "Secrets, one a line"), secrets),
      ),
    ),
  ];
}

/** @param {Provider} provider */
function describe(provider) {
  const { name, source, state, fault, served, held_back } = provider;
  const remove = async () => {
    if (await confirmed(`Remove ${name}?`, "Its secrets and pinned tools go with it.", "Remove")) await perform("providers.remove", { name });
  };
  return {
    title: [name, badge(state, TONES[state]), badge(count(served, "tool")), held_back > 0 && badge(`${held_back} held back`, "warn")],
    detail: [h("code", {}, source), fault && h("p", { class: "fault" }, fault)],
    actions: [
      held_back > 0 && button("Review", async () => review(provider), { class: "primary", "aria-label": `Review ${name}` }),
      button("Tools", async () => chooseTools(provider), { "aria-label": `Tools of ${name}` }),
      button("Remove", remove, { class: "danger", "aria-label": `Remove ${name}` }),
    ],
  };
}

/** @param {Provider} provider */
function review({ name, digest, tools }) {
  const changed = tools.filter(({ difference }) => difference.length);
  const differences = changed.map(({ tool, flagged, difference }) => [h("div", { class: "title" }, tool, flagged && badge("Addresses the model", "warn")), diff(difference)]);
  const content = (/** @type {() => void} */ close) => [...differences, [button("Accept", () => perform("providers.accept", { name, digest }).then(close), { class: "primary" })]];
  dialog(`Changes in ${name}`, content, { wide: true });
}

/** @param {Provider} provider */
function chooseTools({ name, tools }) {
  const rows = list(tools, "It offers no tools.", ({ tool, description, allowed, read_only }) => ({
    title: h("code", {}, tool),
    detail: description,
    actions: [checkbox("Allowed", { name: "allow", value: tool, checked: allowed }), checkbox("Read-only", { name: "read_only", value: tool, checked: read_only })],
  }));
  const content = (/** @type {() => void} */ close) => {
    const save = (/** @type {FormData} */ values) => {
      const allow = values.getAll("allow");
      const allowed = allow.length === tools.length ? { allow_all: true } : { allow };
      return perform("providers.tools", { name, ...allowed, read_only: values.getAll("read_only") }).then(close);
    };
    return form("Save", save, hint("Clients with the observe profile get only the tools that you mark read-only."), h("div", { class: "whole" }, rows));
  };
  dialog(`Tools of ${name}`, content, { wide: true });
}
