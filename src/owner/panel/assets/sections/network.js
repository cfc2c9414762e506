// Where sandboxed commands may connect, fetch and push, and the ports of their servers.

/** @import { ServerPort } from "../types.js" */
import { h } from "preact";
import { isRemote, perform, read } from "../api.js";
import { live } from "../live.js";
import { button, form, input } from "../ui/controls.js";
import { list } from "../ui/list.js";
import { actions, card, code, named, onMachine } from "../ui/parts.js";

/** @typedef {"host" | "fetch" | "push"} Kind */

/**
 * @param {Kind} kind
 * @param {string} rule
 */
const allow = (kind, rule) => perform("network.allow", { kind, rule }).then(() => `Allowed \`${rule}\`.`);

/**
 * @param {Kind} kind
 * @param {string[]} rules
 * @param {string} whenNone
 */
function ruleList(kind, rules, whenNone) {
  return list(rules, whenNone, (rule) => ({
    key: rule,
    title: code(rule),
    detail: rule === "registries" && "The public package registries, such as npm, PyPI and crates.io",
    actions: button("Remove", () => perform("network.remove", { kind, rule }).then(() => `Removed \`${rule}\`.`), { class: "danger", "aria-label": `Remove ${rule}` }),
  }));
}

/** @param {ServerPort} server */
function describePort({ grant, client, port, opened }) {
  const url = `http://127.0.0.1:${opened}/`;
  // Where the machine uses that port already, a free one does as well.
  const open = () => perform("network.open", { grant, port }).catch(() => perform("network.open", { grant, port, at: 0 }));
  const close = () => perform("network.close", { grant, port }).then(() => `Closed port ${port}.`);
  return {
    key: `${grant} ${port}`,
    title: [code(String(port)), named(client)],
    detail: opened !== null && ["Open on the machine at ", isRemote ? url : h("a", { href: url, target: "_blank", rel: "noreferrer" }, url)],
    actions: opened === null ? !isRemote && button("Open", open, { "aria-label": `Open port ${port}` }) : button("Close", close, { class: "danger", "aria-label": `Close port ${port}` }),
  };
}

export function network() {
  const addHost = (/** @type {FormData} */ values) => allow("host", String(values.get("host")).trim());
  return live(
    () => read("network.list"),
    ({ hosts, fetch, push, ports }) => [
      card(
        "Hosts",
        "Commands in the sandbox reach only these. They can download from a host, and send it whatever they can read.",
        ruleList("host", hosts, "None. A command that needs one asks you."),
        form("Allow host", addHost, input("Host", { name: "host", required: true, placeholder: "*.example.com", inputmode: "url" })),
        !hosts.includes("registries") && actions(button("Allow the package registries", () => allow("host", "registries"))),
      ),
      card("Ports", "A server that a client starts is reached only by that client, until you open its port on this machine.", list(ports, "No client's server listens just now.", describePort), ports.length > 0 && onMachine("A port is opened")),
      card("Fetches", "Repositories that git may fetch with your credentials.", ruleList("fetch", fetch, "None. Answer “Always” to a request to add one.")),
      card("Pushes", "Branches that clients may add commits to. A forced push always asks.", ruleList("push", push, "None. Answer “Always” to a request to add one.")),
    ],
    { everyMs: 3000 },
  );
}
