// Where sandboxed commands may connect, fetch and push.

import { perform, read } from "../api.js";
import { live } from "../live.js";
import { button, form, input } from "../ui/controls.js";
import { list } from "../ui/list.js";
import { actions, card, code } from "../ui/parts.js";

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

export function network() {
  const addHost = (/** @type {FormData} */ values) => allow("host", String(values.get("host")).trim());
  return live(
    () => read("network.list"),
    ({ hosts, fetch, push }) => [
      card(
        "Hosts",
        "Commands in the sandbox reach only these. They can download from a host, and send it whatever they can read.",
        ruleList("host", hosts, "None. A command that needs one asks you."),
        form("Allow host", addHost, input("Host", { name: "host", required: true, placeholder: "*.example.com", inputmode: "url" })),
        !hosts.includes("registries") && actions(button("Allow the package registries", () => allow("host", "registries"))),
      ),
      card("Fetches", "Repositories that git may fetch with your credentials.", ruleList("fetch", fetch, "None. Answer “Always” to a request to add one.")),
      card("Pushes", "Branches that clients may add commits to. A forced push always asks.", ruleList("push", push, "None. Answer “Always” to a request to add one.")),
    ],
  );
}
