// The commands and operations that clients may run.

/** @import { AddedCommand, Commands, Recipe } from "../types.js" */
import { perform } from "../api.js";
import { h } from "../dom.js";
import { live } from "../live.js";
import { performIfAgreed } from "../widening.js";
import { badge, button, card, checkbox, confirmed, form, hint, input, list, rightsOf } from "../widgets.js";
import { standingApprovals } from "./approvals.js";

/** Where nothing can confine, the owner must say that they know. Null if they decline. */
async function unconfinedByConsent() {
  const { sandboxed, detail } = (await perform("commands.list")).confinement;
  if (sandboxed) return false;
  return (await confirmed("Run it with all your rights?", `There is no sandbox here: ${detail}.`, "Allow unconfined")) || null;
}

export function commands() {
  const add = async (/** @type {FormData} */ values) => {
    const unconfined = !(await perform("commands.list")).confinement.sandboxed;
    const rule = { prefix: values.get("prefix"), network: values.has("network"), read_only: values.has("read_only"), unconfined };
    return (await performIfAgreed("commands.add", rule)) && "Allowed.";
  };
  const load = () => perform("commands.list");
  return [
    card(
      "Your commands",
      "A command line that starts with these words may run. Anything else asks you first.",
      live(load, ({ commands }) => list(commands, "None yet. Add your test command, such as `cargo test`.", describe)),
      form("Allow command", add, input("Starts with", { name: "prefix", required: true, placeholder: "cargo test" }), checkbox("Network", { name: "network" }), checkbox("Read-only", { name: "read_only" })),
    ),
    standingApprovals(),
    card("Always allowed", "In forms that only read. Any other form asks you first.", live(load, defaults)),
  ];
}

/** @param {AddedCommand & { prefix?: string, scripts?: string }} command */
function describe(command) {
  const { prefix, scripts, exact } = command;
  return {
    title: [h("code", {}, prefix ?? scripts), scripts && badge("Folder of scripts"), exact && badge("Exactly"), ...rightsOf(command)],
    actions: button("Remove", () => perform("commands.remove", { prefix, scripts }), { class: "danger", "aria-label": `Remove ${prefix ?? scripts}` }),
  };
}

/** @param {Commands} commands */
function defaults({ defaults, confinement: { sandboxed, detail, gaps } }) {
  return [
    h("div", { class: "chips" }, defaults.map((name) => h("code", {}, name))),
    h("p", { class: "hint" }, sandboxed ? badge("Sandboxed", "good") : badge("No sandbox", "bad"), ` ${detail}`),
    ...gaps.map((gap) => hint(`Not stopped here: ${gap}`)),
  ];
}

export function operations() {
  return card(
    "Operations",
    "Named recipes with checked parameters. Write your own in `config.toml`; a destructive one asks you each time.",
    live(
      () => perform("operations.list"),
      ({ operations }) => list(operations, "There are none for this system.", describeRecipe),
    ),
  );
}

/** @param {Recipe} recipe */
function describeRecipe(recipe) {
  const { id, description, enabled, from_catalogue, destructive } = recipe;
  const flip = async () => {
    const unconfined = !enabled && (await unconfinedByConsent());
    if (unconfined !== null) await perform("operations.switch", { names: [id], on: !enabled, unconfined });
  };
  const label = enabled ? "Turn off" : "Turn on";
  return {
    title: [h("code", {}, id), enabled && badge("On", "good"), destructive && badge("Destructive", "bad"), ...rightsOf(recipe)],
    detail: description,
    actions: from_catalogue ? button(label, flip, { "aria-label": `${label} ${id}`, "data-key": id }) : badge("Yours"),
  };
}
