// Requests that wait for the owner. They show above every page.

/** @import { ShownApproval } from "../types.js" */
import { perform } from "../api.js";
import { h } from "../dom.js";
import { when } from "../format.js";
import { live } from "../live.js";
import { badge, button, card, confirmed, hint, list, rightsOf } from "../widgets.js";
import { diff } from "./diff.js";

/** A client chooses when its request appears, which could be under a click meant for something else. */
const SETTLE_MS = 700;

export function approvals() {
  return live(
    () => perform("approvals.list"),
    ({ approvals }) => {
      const denyAll = () => Promise.all(approvals.map(({ id }) => perform("approvals.answer", { id, answer: "deny" })));
      const more = h("div", { class: "actions" }, `${approvals.length - 1} more waiting`, button("Deny all", denyAll, { class: "danger" }));
      return [approvals.length > 0 && request(approvals[0]), approvals.length > 1 && more];
    },
  );
}

export function standingApprovals() {
  const describe = (/** @type {ShownApproval} */ { id, client, command, cwd, expires }) => ({
    title: h("code", {}, command),
    detail: ["For ", h("bdi", {}, client), ` in ${cwd}, until `, when(expires)],
    actions: button("Withdraw", () => perform("approvals.answer", { id, answer: "deny" }), { class: "danger", "data-key": id }),
  });
  const region = live(
    () => perform("approvals.list"),
    ({ standing }) => list(standing, "None just now.", describe),
  );
  return card("Approved for now", "", region);
}

/** @param {ShownApproval} approval */
function request({ id, client, operation, command, cwd, rights, change }) {
  const answer = (/** @type {string} */ answer) => perform("approvals.answer", { id, answer });
  const always = async () => {
    const consequence = "Every client with the operate profile may then run exactly this, in any shared folder.";
    if (await confirmed("Always allow this?", consequence, "Always allow")) await answer("always");
  };
  const wish = operation ? `run the destructive operation ${operation}` : "run a command";
  const element = h(
    "section",
    { class: "card request", "aria-label": "Request" },
    h("h2", {}, h("bdi", {}, client), ` asks to ${change ? "change a protected file" : wish}`),
    h("pre", {}, command),
    h("p", { class: "hint" }, "In ", h("code", {}, cwd)),
    change ? diff(change.diff.trimEnd().split("\n")) : h("div", { class: "chips" }, rightsOf(rights), !rights.network && !rights.unconfined && badge("No network")),
    change && hint(`${change.why}. What it names will run with all your rights, outside the sandbox.`),
    h(
      "div",
      { class: "actions" },
      button("Allow once", () => answer("once"), { class: "primary", "data-key": `once ${id}` }),
      !change && button("For an hour", () => answer("hour"), { "data-key": `hour ${id}` }),
      !operation && !change && button("Always", always, { "data-key": `always ${id}` }),
      button("Deny", () => answer("deny"), { class: "danger", "data-key": `deny ${id}` }),
    ),
  );
  const buttons = element.querySelectorAll("button");
  buttons.forEach((button) => (button.disabled = true));
  setTimeout(() => buttons.forEach((button) => (button.disabled = false)), SETTLE_MS);
  return element;
}
