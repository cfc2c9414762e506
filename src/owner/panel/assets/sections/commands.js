// The commands and operations that clients may run.

/** @import { AddedCommand, Commands, Recipe } from "../types.js" */
import { h } from "preact";
import { isRemote, perform, read } from "../api.js";
import { prose } from "../format.js";
import { live } from "../live.js";
import { button, checkbox, form, input } from "../ui/controls.js";
import { confirmed, isAgreed } from "../ui/dialogs.js";
import { list } from "../ui/list.js";
import { badge, card, code, hint, rightsOf } from "../ui/parts.js";

export function commands() {
  return live(
    () => read("commands.list"),
    (all) => [
      card(
        "Your commands",
        "A command line that starts with these words may run. Anything else asks you first.",
        list(all.commands, "None yet. Add your test command, such as `cargo test`.", (command) => describe(command, all.cautions)),
        addForm(all),
      ),
      card("Always allowed", "In forms that only read. Any other form asks you first.", defaults(all)),
    ],
  );
}

/** @param {Commands} commands */
function addForm({ confinement, cautions: known }) {
  const add = async (/** @type {FormData} */ values) => {
    const prefix = String(values.get("prefix")).trim();
    const rule = { prefix, network: values.has("network"), read_only: values.has("read_only"), unconfined: !confinement.sandboxed };
    if (!(await isAgreed("commands.add", rule))) return;
    const { cautions } = await perform("commands.add", rule);
    const caution = Object.entries(cautions).find(([words]) => words === prefix || !Object.hasOwn(known, words))?.[1];
    return caution ? { message: `Added. ${caution}`, tone: "warn" } : `Allowed \`${prefix}\`.`;
  };
  const network = !isRemote && checkbox("Network", { name: "network" });
  return form("Allow command", add, input("Starts with", { name: "prefix", required: true, placeholder: "cargo test" }), network, checkbox("Read-only", { name: "read_only" }));
}

/**
 * @param {AddedCommand & { prefix?: string, scripts?: string }} command
 * @param {Commands["cautions"]} cautions
 */
function describe(command, cautions) {
  const { prefix, scripts, exact = false } = command;
  const words = String(prefix ?? scripts);
  const name = exact ? `exactly ${words}` : words;
  const caution = Object.hasOwn(cautions, words) && cautions[words];
  const remove = () => perform("commands.remove", { prefix, scripts, exact }).then(() => `Removed \`${words}\`.`);
  return {
    key: name,
    title: [code(words), scripts && badge("Folder of scripts"), exact && badge("Exactly"), rightsOf(command)],
    detail: caution && h("span", { class: "caution" }, prose(caution)),
    actions: button("Remove", remove, { class: "danger", "aria-label": `Remove ${name}` }),
  };
}

/** @param {Commands} commands */
function defaults({ defaults, confinement: { sandboxed, detail, gaps } }) {
  return [
    h("div", { class: "chips" }, defaults.map(code)),
    h("p", { class: "hint" }, sandboxed ? badge("Sandboxed", "good") : badge("No sandbox", "bad"), " ", prose(detail)),
    gaps.map((gap) => hint(`Not stopped here: ${gap}`)),
  ];
}

export function operations() {
  const region = live(
    () => read("operations.list"),
    ({ operations }) => list(operations, "There are none for this system.", describeRecipe),
  );
  return card("Operations", "Named recipes with checked parameters. Write your own in `config.toml`; a destructive one asks you each time.", region);
}

/** @param {Recipe} recipe */
function describeRecipe(recipe) {
  const { id, description, enabled, from_catalogue, destructive, elevated } = recipe;
  const set = async () => {
    const { sandboxed, detail } = (await read("commands.list")).confinement;
    const unconfined = !enabled && !sandboxed;
    if (unconfined && !(await confirmed("Run it with all your rights?", `There is no sandbox here: ${detail}.`, "Allow unconfined"))) return;
    await perform("operations.switch", { names: [id], on: !enabled, unconfined });
    return `\`${id}\` is ${enabled ? "off" : "on"}.`;
  };
  const label = enabled ? "Turn off" : "Turn on";
  return {
    key: id,
    title: [code(id), enabled && badge("On", "good"), destructive && badge("Destructive", "bad"), elevated && badge("As root", "bad"), rightsOf(recipe)],
    detail: prose(description),
    actions: from_catalogue ? button(label, set, { "aria-label": `${label} ${id}` }) : badge("Yours"),
  };
}
