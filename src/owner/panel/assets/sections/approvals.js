// Requests that wait for the owner, and answers that still stand.

/** @import { Choice, ShownApproval, Waiting } from "../types.js" */
import { h } from "preact";
import { perform } from "../api.js";
import { count, dotted, visible, when } from "../format.js";
import { button } from "../ui/controls.js";
import { confirmed, dialog } from "../ui/dialogs.js";
import { list } from "../ui/list.js";
import { actions, badge, card, code, hint, named } from "../ui/parts.js";
import { diffLines } from "./diff.js";

const MAX_TITLE = 120;

/**
 * It is refused if the request is no longer as it was shown.
 * @param {ShownApproval} approval
 * @param {{ answer: Choice["answer"], registries?: boolean }} choice
 */
const answer = ({ id, state }, { answer, registries }) => perform("approvals.answer", { id, answer, registries, was: state });

/**
 * All of it, however long: its buttons come only after its last line.
 * @param {ShownApproval} approval
 */
function particulars(approval) {
  const { card, change, cwd, project } = approval;
  const runs = rightsInWords(approval);
  const facts = [...card.facts, ["In", visible(cwd)], project && project !== cwd && ["Project", visible(project)], runs && ["Runs", runs]];
  return [
    card.lines.length > 0 && h("pre", { class: "script" }, card.lines.map((line) => h("span", {}, line))),
    change && diffLines(change.diff),
    h("dl", {}, facts.map((fact) => fact && [h("dt", {}, fact[0]), h("dd", {}, fact[1])])),
    hint(card.caution),
  ];
}

/** @param {ShownApproval} approval */
function rightsInWords({ is_command, rights: { unconfined, network, read_only } }) {
  if (!is_command) return null;
  if (unconfined) return h("strong", { class: "fault" }, "Unconfined, with all your rights. It can't be undone.");
  return `In the sandbox, ${read_only ? "read-only, " : ""}${network ? "with the network" : "with allowed hosts only"}`;
}

/**
 * @param {ShownApproval} approval
 * @param {Choice[]} choices
 * @param {() => void} [done]
 */
function choiceButtons(approval, choices, done) {
  return choices.map((choice, index) => {
    const give = async (/** @type {AbortSignal} */ gone) => {
      if (choice.answer === "always" && !(await confirmed("Always allow this?", choice.note ?? "", "Always allow", gone))) return;
      const { state } = await answer(approval, choice);
      done?.();
      return state === "denied" ? `Denied the request of ${approval.client}.` : `Allowed. ${approval.client} can continue.`;
    };
    return button(choice.label, give, { title: choice.note, class: choice.answer === "deny" ? "danger" : index === 0 ? "primary" : null });
  });
}

/** @param {ShownApproval[]} approvals the oldest first */
export function requests(approvals) {
  if (approvals.length === 0) return null;
  const denyAll = async () => {
    await Promise.all(approvals.map((approval) => answer(approval, { answer: "deny" })));
    return `Denied ${count(approvals.length, "request")}.`;
  };
  const rows = list(approvals, "", (approval) => ({
    key: approval.id,
    title: h("span", {}, named(approval.client), ` asks to ${approval.card.wish}`),
    detail: ["Waits until ", when(approval.expires)],
    body: particulars(approval),
    actions: choiceButtons(approval, approval.choices),
  }));
  const heading = h("div", { class: "heading" }, h("h2", {}, "Waiting for you"), approvals.length > 1 && button("Deny all", denyAll, { class: "danger" }));
  return h("section", { class: "card requests", "aria-label": "Waiting for you", key: "requests" }, heading, rows);
}

/** @param {ShownApproval} approval */
function describeAnswered(approval) {
  const { id, client, command, cwd, state, expires } = approval;
  const withdraw = () => answer(approval, { answer: "deny" }).then(() => "Withdrawn.");
  const allowances = approval.choices.filter(({ answer }) => answer !== "deny");
  const content = (/** @type {() => void} */ close) => [particulars(approval), actions(choiceButtons(approval, allowances, close))];
  const reconsider = (/** @type {AbortSignal} */ gone) => dialog(`${client} asked to ${approval.card.wish}`, content, { gone });
  return {
    key: id,
    title: [state === "denied" ? badge("Denied", "bad") : badge(state === "hour" ? "For an hour" : "Once", "good"), code(command.length > MAX_TITLE ? `${command.slice(0, MAX_TITLE)}…` : command)],
    detail: dotted(named(client), cwd, ["until ", when(expires)]),
    actions: state === "denied" ? button("Change…", reconsider) : button("Withdraw", withdraw, { class: "danger" }),
  };
}

/** @param {Waiting} waiting */
export function answered({ standing, denied }) {
  const about = denied.length ? "A client can't ask again for what you have denied, until that ends or you change it." : "";
  return standing.length + denied.length > 0 && card("Answers in effect", about, list([...standing, ...denied], "", describeAnswered));
}
