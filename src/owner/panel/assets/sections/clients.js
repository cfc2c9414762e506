// Grants and named tokens.

/** @import { Client, Profile, Status } from "../types.js" */
import { h } from "preact";
import { isRemote, perform, read } from "../api.js";
import { dotted, when } from "../format.js";
import { live } from "../live.js";
import { button, choice, choices, copyField, field, form, input, select, textarea } from "../ui/controls.js";
import { confirmed, dialog, isAgreed } from "../ui/dialogs.js";
import { list } from "../ui/list.js";
import { badge, card, code, hint, named, onMachine } from "../ui/parts.js";

/** @type {Record<Profile, { label: string, about: string }>} */
const PROFILES = {
  observe: { label: "Observe", about: "Reads and searches." },
  operate: { label: "Operate", about: "Also changes files, and runs the allowed commands." },
  develop: { label: "Develop", about: "Also runs any shell line in the sandbox, without asking." },
  autonomous: { label: "Autonomous", about: "Runs anything as you, outside the sandbox." },
};
const KINDS = { oauth: "OAuth", token: "Token", bridge: "Bridge" };
const TROUBLE = { active: "", expired: "Expired", revoked: "Revoked", old_url: "Must reconnect" };

export function clients() {
  return live(
    () => Promise.all([read("clients.list"), read("status")]),
    ([{ clients }, { confinement, desktop }]) => {
      const isOffered = (/** @type {string} */ profile) => (profile === "develop" ? confinement.sandboxed : profile !== "autonomous" || !isRemote);
      const rows = list(clients, "No client is connected yet. The Connect page has the steps.", (client) => describe(client, isOffered));
      return [card("Clients", "", rows), desktop && desktopCard(desktop), card("New token", "For a script or a scheduled job that can't sign in.", onMachine("A token is made", tokenForm(isOffered)))];
    },
  );
}

/** @param {NonNullable<Status["desktop"]>} holder */
function desktopCard({ client, screenshots, control }) {
  const take = () => perform("desktop.take").then(() => `${client} no longer has the desktop.`);
  const rights = dotted(screenshots && "Sees the screen", control && "Uses the mouse and the keyboard");
  return card("Desktop", "", list([client], "", () => ({ key: client, title: named(client), detail: rights, actions: button("Take it back", take, { class: "danger" }) })));
}

/** @param {unknown} profile */
async function isMeant(profile) {
  const consequence = "It can then run any command as you, outside the sandbox and the shared folders. So can any text that talks its model into it.";
  return profile !== "autonomous" || confirmed("Give it the autonomous profile?", consequence, "Make autonomous");
}

/**
 * @param {Client} client
 * @param {(profile: string) => boolean} isOffered
 */
function describe(client, isOffered) {
  const { id, name, kind, state, profile, folders, expires, twins } = client;
  const revoke = async (/** @type {AbortSignal} */ gone) => {
    if (!(await confirmed(`Revoke ${name}?`, "Its tokens stop working, and its running tasks end.", "Revoke", gone))) return;
    await perform("clients.change", { id, change: "revoke" });
    return twins.length ? `Revoked this one. ${name} still works through ${twins.join(", ")}.` : `Revoked ${name}.`;
  };
  const revokeAll = async () => {
    if (!(await confirmed(`Revoke all named ${name}?`, "Their tokens stop working, and their running tasks end.", "Revoke all"))) return;
    await perform("clients.change", { id: name, change: "revoke" });
    return `Revoked ${name}.`;
  };
  const restore = () => perform("clients.change", { id, change: "restore" }).then(() => `Restored ${name}.`);
  return {
    key: id,
    title: [named(name), badge(PROFILES[profile].label, profile === "autonomous" ? "bad" : "plain"), TROUBLE[state] && badge(TROUBLE[state], "warn")],
    detail: dotted(
      KINDS[kind],
      client.extension && ["Only from ", code(client.extension)],
      client.last_used ? ["Last used ", when(client.last_used)] : "Never used",
      folders.length ? `Only ${folders.join(", ")}` : "All folders",
      expires && [state === "expired" ? "Expired " : "Expires ", when(expires)],
      twins.length > 0 && ["Connected ", when(client.created), " as ", code(id)],
    ),
    actions:
      state === "revoked"
        ? button("Restore", restore, { "aria-label": `Restore ${name}` })
        : [
            button("Profile", (gone) => chooseProfile(client, isOffered, gone), { "aria-label": `Profile of ${name}` }),
            button("Limits", (gone) => setLimits(client, gone), { "aria-label": `Limits of ${name}` }),
            button("Revoke", revoke, { class: "danger", "aria-label": `Revoke ${name}` }),
            twins.length > 0 && button("Revoke all", revokeAll, { class: "danger", "aria-label": `Revoke all named ${name}` }),
          ],
  };
}

/**
 * @param {Client} client
 * @param {(profile: string) => boolean} isOffered
 * @param {AbortSignal} gone
 */
function chooseProfile({ id, name, profile: now }, isOffered, gone) {
  const offered = Object.entries(PROFILES).filter(([profile]) => profile === now || isOffered(profile));
  const content = (/** @type {() => void} */ close) => {
    const save = async (/** @type {FormData} */ values) => {
      const profile = values.get("profile");
      if (profile !== now && !(await isMeant(profile))) return;
      await perform("clients.change", { id, change: { profile } });
      close();
      return `${name} has the ${profile} profile.`;
    };
    return form("Save", save, choices("Profile", offered.map(([value, { label, about }]) => choice(label, about, { name: "profile", value, defaultChecked: value === now }))));
  };
  return dialog(`Profile of ${name}`, content, { gone });
}

/**
 * @param {Client} client
 * @param {AbortSignal} gone
 */
function setLimits({ id, name, folders, expires }, gone) {
  const content = (/** @type {() => void} */ close) => {
    const save = async (/** @type {FormData} */ values) => {
      const typed = String(values.get("folders")).split("\n").flatMap((line) => line.trim() || []);
      const parameters = { id, change: { limits: { folders: typed, expires: values.get("expires") || null } } };
      if (!(await isAgreed("clients.change", parameters))) return;
      await perform("clients.change", parameters);
      close();
      return `Saved the limits of ${name}.`;
    };
    return form(
      "Save",
      save,
      textarea("Only these folders, one a line", { name: "folders", placeholder: "All shared folders", defaultValue: folders.join("\n") }),
      input("Expires after", { name: "expires", placeholder: "30d, 12h or never" }),
      h("p", { class: "hint" }, "Left empty, the end stays as it is: ", expires ? when(expires) : "never", "."),
    );
  };
  return dialog(`Limits of ${name}`, content, { gone });
}

/** @param {(profile: string) => boolean} isOffered */
function tokenForm(isOffered) {
  const create = async (/** @type {FormData} */ values) => {
    const [name, profile, expires, origin] = ["name", "profile", "expires", "origin"].map((field) => String(values.get(field)));
    if (!(await isMeant(profile))) return;
    const { token } = await perform("token.create", { name, profile, expires: expires || null, origin: origin || null });
    void dialog(`Token for ${name}`, () => [hint("It is shown only now. Send it as `Authorization: Bearer …`."), copyField("Token", token, { secret: true })]);
    return true;
  };
  const offered = Object.entries(PROFILES).flatMap(([profile, { label }]) => (isOffered(profile) ? [[profile, label]] : []));
  return form(
    "Create token",
    create,
    input("Name", { name: "name", required: true, placeholder: "nightly" }),
    field("Profile", select({ operate: PROFILES.operate.label, ...Object.fromEntries(offered) }, { name: "profile" })),
    input("Expires after", { name: "expires", placeholder: "never, or 30d" }),
    input("Only from this browser extension", { name: "origin", placeholder: "chrome-extension://ID" }),
  );
}
