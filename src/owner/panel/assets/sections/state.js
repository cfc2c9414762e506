// The instance's state and findings in words, and the brake.

/** @import { Finding, State } from "../types.js" */
/** @import { Tone } from "../ui/parts.js" */
import { h } from "preact";
import { perform } from "../api.js";
import { prose } from "../format.js";
import { button } from "../ui/controls.js";
import { list } from "../ui/list.js";
import { badge, code } from "../ui/parts.js";

/** @type {Record<State, { label: string, tone: Tone, meaning: string }>} */
export const STATES = {
  not_configured: { label: "Not running", tone: "plain", meaning: "" },
  blocked: { label: "Blocked", tone: "bad", meaning: "The edge can't continue without you." },
  needs_attention: { label: "Needs attention", tone: "warn", meaning: "Nothing proves yet that clients can reach this machine." },
  ready: { label: "Ready", tone: "good", meaning: "The path works. No connected client has made a call through it yet." },
  verified: { label: "Verified", tone: "good", meaning: "A real client's call has come through." },
};

/** @type {Record<Finding["severity"], Tone>} */
const TONES = { error: "bad", warning: "warn", info: "plain" };

/** @param {Finding[]} findings */
export function findingList(findings) {
  return list(findings, "Nothing is wrong.", ({ code: name, severity, message, remedy }) => ({
    key: `${name} ${message}`,
    title: [badge(severity, TONES[severity]), code(name)],
    body: [h("p", {}, prose(message)), h("p", { class: "hint" }, prose(remedy, { links: true }))],
  }));
}

/** @param {boolean} isPaused */
export function brake(isPaused) {
  const set = async () => {
    await perform("pause", { paused: !isPaused });
    return isPaused ? "Resumed." : "Paused. Running tasks end, and every call is refused.";
  };
  return button(isPaused ? "Resume" : "Pause", set, { class: isPaused ? "primary" : null });
}
