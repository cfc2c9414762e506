// The owner's passkeys and signed-in browsers, and the panel on the gate that they open.

/** @import { Device, Session } from "../types.js" */
import { useEffect } from "preact/hooks";
import { addPasskey, givePassphrase, isRemote, perform, proofWanted, read } from "../api.js";
import { dotted, when } from "../format.js";
import { live } from "../live.js";
import { button, copyField, form, input } from "../ui/controls.js";
import { confirmed, dialog } from "../ui/dialogs.js";
import { list } from "../ui/list.js";
import { actions, badge, card, hint, qrCode } from "../ui/parts.js";

export const passkeyButton = () => button("Add a passkey", () => addPasskey().then(() => "Added a passkey. One touch now approves and signs in."), { class: "primary" });

/** Opens whenever an action needs more proof than the session has. */
export function PassphrasePrompt() {
  const answer = proofWanted.use();
  useEffect(() => {
    if (!answer) return;
    const content = (/** @type {(isGiven: boolean) => void} */ close) =>
      form(
        "Confirm",
        (values) => givePassphrase(String(values.get("passphrase"))).then(() => close(true)),
        input("Passphrase", { name: "passphrase", type: "password", required: true, autocomplete: "current-password", autofocus: true }),
        hint("This step needs the passphrase. On the machine, `edgeward credentials` shows it."),
      );
    void dialog("Confirm that it is you", content).then((isGiven) => answer(Boolean(isGiven)));
  }, [answer]);
  return null;
}

export function devices() {
  return live(
    () => Promise.all([read("devices.list"), read("session.get")]),
    ([{ devices, door_open }, session]) => {
      const of = (/** @type {Device["kind"]} */ kind, /** @type {string} */ whenNone) =>
        list(devices.filter((device) => device.kind === kind), whenNone, (device) => describe(device, session));
      const add = isRemote ? session.can_enrol && passkeyButton() : door_open && button("Add a phone", invite, { class: "primary" });
      return [
        card("Passkeys", "With one, a touch approves and signs in. The passphrase stays as the way back in.", of("passkey", "None yet."), add && actions(add)),
        card("Signed-in browsers", "Replacing the passphrase signs them all out.", of("browser", "No browser is signed in from outside.")),
        door(door_open),
      ];
    },
  );
}

async function invite() {
  const { url, qr_code } = await perform("devices.invite");
  const about = "Scan it with your phone's camera. It signs in once, and makes a passkey. Whoever has the link can do so, so show it to nobody.";
  await dialog("Add a phone", () => [hint(about), qrCode(qr_code, "For your phone"), copyField("Link", url, { secret: true })]);
}

/**
 * @param {Device} device
 * @param {Session} session
 */
function describe({ id, kind, name, origin, created, last_used }, { browser }) {
  const verb = kind === "passkey" ? "Remove" : "Sign out";
  const remove = async () => {
    if (kind === "passkey" && !(await confirmed(`Remove the passkey of ${name}?`, "Browsers that made it or signed in with it are signed out.", "Remove"))) return;
    await perform("devices.remove", { id });
    return kind === "passkey" ? `Removed the passkey of ${name}.` : `Signed ${name} out.`;
  };
  return {
    key: id,
    title: [name, id === browser && badge("This one", "good")],
    detail: dotted(new URL(origin).host, ["Added ", when(created)], ["Last used ", when(last_used)]),
    actions: button(verb, remove, { class: "danger", "aria-label": `${verb} ${name}` }),
  };
}

/** @param {boolean} isOpen */
function door(isOpen) {
  const set = async () => {
    if (isRemote && !(await confirmed("Turn the panel off here?", "This page stops working, and only the machine can turn it on again.", "Turn off"))) return;
    await perform("door.set", { open: !isOpen });
    return isOpen ? "The panel is now on the machine only." : "The panel is served at /owner on every edge.";
  };
  const about = isOpen
    ? "It is at `/owner` on every edge. To keep it at hand, choose Add to Home Screen in your phone's browser."
    : "It is off, so the panel works on the machine only. Links to approve a request still work.";
  return card("The panel from outside", about, actions(button(isOpen ? "Turn off" : "Turn on", set, { class: isOpen ? "danger" : "primary" })));
}
