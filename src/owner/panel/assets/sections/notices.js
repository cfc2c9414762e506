// Where the owner is told of what happens.

/** @import { QrLink, ShownTarget, TargetKind } from "../types.js" */
import { h } from "preact";
import { useState } from "preact/hooks";
import { perform, read } from "../api.js";
import { prose, when } from "../format.js";
import { live } from "../live.js";
import { button, choice, choices, copyField, form, input } from "../ui/controls.js";
import { dialog } from "../ui/dialogs.js";
import { list } from "../ui/list.js";
import { actions, badge, card, code, hint, qrCode } from "../ui/parts.js";

/** @type {Record<TargetKind, { name: string, about: string, label: string, example: string }>} */
const KINDS = {
  ntfy: { name: "ntfy", about: "A free app that shows notifications on your phone.", label: "Topic URL, if you have one", example: "Empty makes a new topic on ntfy.sh" },
  webhook: { name: "Webhook", about: "Slack, Discord, or anything that takes JSON.", label: "Webhook URL", example: "https://hooks.slack.com/services/…" },
  heartbeat: { name: "Heartbeat", about: "A service that tells you when this machine goes quiet.", label: "Ping URL", example: "https://hc-ping.com/…" },
};

export function notices() {
  const region = live(
    () => read("notify.list"),
    ({ targets }) => list(targets, "You get none yet.", describe),
  );
  const about = "A request waits, an edge is down or back, a URL changed, somebody signed in, a long task ended. A notification holds a link, and never a command, path or secret.";
  return [card("Notifications", about, region), card("Send them to", "", h(AddForm, {}))];
}

/** @param {string} id */
function testButton(id) {
  const test = async () => {
    const { targets } = await perform("notify.test", { id });
    const error = targets.find((target) => target.id === id)?.last?.error;
    return error ? { message: `It was not delivered: ${error}`, tone: "bad" } : "Sent. See that it arrives.";
  };
  return button("Test", test);
}

/**
 * @param {string} id
 * @param {QrLink} link
 */
function subscribe(id, { url, qr_code }) {
  const about = "Install the ntfy app, and scan this or subscribe to the URL. Then press Test. Whoever knows the URL can read your notifications.";
  return dialog("Subscribe on your phone", () => [hint(about), qrCode(qr_code, "The topic"), copyField("Topic URL", url), actions(testButton(id))]);
}

/** @param {ShownTarget} target */
function describe({ id, kind, shown, last }) {
  const showLink = async () => {
    const { link } = await perform("notify.link", { id });
    if (link) await subscribe(id, link);
  };
  const remove = () => perform("notify.remove", { id }).then(() => `Removed ${shown}.`);
  return {
    key: id,
    title: [KINDS[kind].name, code(shown), last?.error && badge("Failing", "bad")],
    detail: last ? [last.error ? "Last tried " : "Last sent ", when(last.at), last.error && [": ", prose(last.error)]] : "Nothing sent yet",
    actions: [testButton(id), kind === "ntfy" && button("QR code", showLink), button("Remove", remove, { class: "danger", "aria-label": `Remove ${shown}` })],
  };
}

function AddForm() {
  const [kind, setKind] = useState(/** @type {TargetKind} */ ("ntfy"));
  const add = async (/** @type {FormData} */ values) => {
    const { id, link } = await perform("notify.add", { kind, url: String(values.get("url")).trim() || null });
    if (kind !== "ntfy" || !link) return "Added. Press Test to try it.";
    void subscribe(id, link);
    return true;
  };
  const options = Object.entries(KINDS).map(([value, { name, about }]) => choice(name, about, { name: "kind", value, checked: value === kind, onChange: ({ target }) => setKind(target.value) }));
  const { label, example } = KINDS[kind];
  return [choices("Kind", options), form("Add", add, input(label, { name: "url", required: kind !== "ntfy", placeholder: example, inputmode: "url" }))];
}
