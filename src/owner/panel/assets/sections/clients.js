// Grants and named tokens.

/** @import { Client } from "../types.js" */
import { perform } from "../api.js";
import { h } from "../dom.js";
import { when } from "../format.js";
import { live } from "../live.js";
import { performIfAgreed } from "../widening.js";
import { act, badge, button, card, confirmed, copyField, dialog, form, hint, input, list, select } from "../widgets.js";

const PROFILES = { observe: "Observe", operate: "Operate", autonomous: "Autonomous" };
const KINDS = { oauth: "Signed in", token: "Token", bridge: "Bridge" };
const TROUBLE = { active: "", expired: "Expired", revoked: "Revoked", old_url: "Must reconnect" };

export function clients() {
  return [
    card(
      "Clients",
      "Observe reads. Operate also changes files and runs allowed commands. Autonomous runs anything, unconfined.",
      live(
        () => perform("clients.list"),
        ({ clients }) => list(clients, "No client is connected yet. The Connect page has the steps.", describe),
      ),
    ),
    card("New token", "For a script or a scheduled job that can't sign in.", tokenForm()),
  ];
}

/** @param {string} profile */
async function agreed(profile) {
  const consequence = "It can then run any command as you, outside the sandbox and the shared folders. So can any text that talks its model into it.";
  return profile !== "autonomous" || confirmed("Give it the autonomous profile?", consequence, "Make autonomous");
}

/** @param {Client} client */
function describe(client) {
  const { id, name, kind, state, folders, expires, twins } = client;
  const change = (/** @type {unknown} */ change) => perform("clients.change", { id, change });
  const setProfile = async () => (await agreed(profile.value)) && change({ profile: profile.value });
  const profile = select(PROFILES, client.profile, { "aria-label": `Profile of ${name}`, "data-key": `profile ${id}`, change: () => act(profile, setProfile) });
  const revoke = async () => {
    if (!(await confirmed(`Revoke ${name}?`, "Its tokens stop working, and its running tasks end.", "Revoke"))) return;
    await change("revoke");
    return twins.length ? `Revoked this one. ${name} still works through ${twins.join(", ")}.` : `Revoked ${name}.`;
  };
  const revokeAll = async () => {
    if (!(await confirmed(`Revoke all named ${name}?`, "Their tokens stop working, and their running tasks end.", "Revoke all"))) return;
    await perform("clients.change", { id: name, change: "revoke" });
    return `Revoked ${name}.`;
  };
  return {
    title: [h("bdi", {}, name), badge(KINDS[kind]), TROUBLE[state] && badge(TROUBLE[state], "warn")],
    detail: [
      client.last_used ? ["Last used ", when(client.last_used)] : ["Never used"],
      [" · ", folders.length ? `Only ${folders.join(", ")}` : "All folders"],
      expires ? [" · Expires ", when(expires)] : [],
      twins.length ? [" · Connected ", when(client.created), " · ", h("code", {}, id)] : [],
    ],
    actions:
      state === "revoked"
        ? button("Restore", () => change("restore"), { "data-key": `restore ${id}` })
        : [
            profile,
            button("Limits", async () => limits(client), { "aria-label": `Limits of ${name}`, "data-key": `limits ${id}` }),
            button("Revoke", revoke, { class: "danger", "aria-label": `Revoke ${name}`, "data-key": `revoke ${id}` }),
            twins.length > 0 && button("Revoke all", revokeAll, { class: "danger", "aria-label": `Revoke all named ${name}`, "data-key": `revoke all ${id}` }),
          ],
  };
}

/** @param {Client} client */
function limits({ id, name, folders, expires }) {
  dialog(`Limits of ${name}`, (close) => {
    const save = async (/** @type {FormData} */ values) => {
      const typed = String(values.get("folders")).split("\n").map((line) => line.trim());
      if (!(await performIfAgreed("clients.change", { id, change: { folders: typed.filter(Boolean) } }))) return;
      if (values.get("expires")) await perform("clients.change", { id, change: { expires: values.get("expires") } });
      close();
      return "Saved the limits.";
    };
    const only = h("textarea", { name: "folders", rows: 3, spellcheck: "false", placeholder: "All shared folders" }, folders.join("\n"));
    const now = expires ? new Date(expires).toLocaleString() : "never";
    return form(
      "Save",
      save,
      h("label", { class: "field whole" }, h("span", {}, "Only these folders, one a line"), only),
      input(`Expires after (now: ${now})`, { name: "expires", placeholder: "30d, 12h or never" }),
    );
  });
}

function tokenForm() {
  const create = async (/** @type {FormData} */ values) => {
    const [name, profile, expires] = ["name", "profile", "expires"].map((field) => String(values.get(field)));
    if (!(await agreed(profile))) return;
    const { token } = await perform("token.create", { name, profile, expires: expires || null });
    dialog(`Token for ${name}`, () => [hint("It is shown only now. Send it as `Authorization: Bearer …`."), copyField("Token", token, { secret: true })]);
  };
  return form(
    "Create token",
    create,
    input("Name", { name: "name", required: true, placeholder: "nightly" }),
    h("label", { class: "field" }, h("span", {}, "Profile"), select(PROFILES, "operate", { name: "profile" })),
    input("Expires after", { name: "expires", placeholder: "never, or 30d" }),
  );
}
