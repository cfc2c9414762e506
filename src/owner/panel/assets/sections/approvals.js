// Requests that wait for the owner. They show above every page.

/** @import { Approval } from "../types.js" */
import { perform } from "../api.js";
import { h } from "../dom.js";
import { live } from "../live.js";
import { button, confirmed } from "../widgets.js";

/** A client chooses when its request appears, which could be under a click meant for something else. */
const SETTLE_MS = 700;

export function approvals() {
  return live(
    () => perform("approvals.list"),
    ({ approvals }) => approvals.map(request),
  );
}

/** @param {Approval} approval */
function request({ id, client, operation, command, cwd }) {
  const answer = (/** @type {string} */ answer) => perform("approvals.answer", { id, answer });
  const always = async () => {
    const consequence = "Every client with the operate profile may then run this, also with more words after it, in any shared folder.";
    if (await confirmed("Always allow this?", consequence, "Always allow")) await answer("always");
  };
  const card = h(
    "section",
    { class: "card request", "aria-label": "Request" },
    h("h2", {}, h("bdi", {}, client), operation ? ` asks to run the destructive operation ${operation}` : " asks to run a command"),
    h("pre", {}, command),
    h("p", { class: "hint" }, "In ", h("code", {}, cwd)),
    h(
      "div",
      { class: "actions" },
      button("Allow once", () => answer("once"), { class: "primary", "data-key": `once ${id}` }),
      button("For an hour", () => answer("hour"), { "data-key": `hour ${id}` }),
      !operation && button("Always", always, { "data-key": `always ${id}` }),
      button("Deny", () => answer("deny"), { class: "danger", "data-key": `deny ${id}` }),
    ),
  );
  const buttons = card.querySelectorAll("button");
  buttons.forEach((button) => (button.disabled = true));
  setTimeout(() => buttons.forEach((button) => (button.disabled = false)), SETTLE_MS);
  return card;
}
