// Signs in, shows the page that the address names, and draws the frame around it.

/** @import { Content } from "preact" */
/** @import { Status } from "./types.js" */
/** @import { Icon } from "./ui/parts.js" */
import { h, render } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { isRemote, PREFIX, read, trouble, useSignInLink } from "./api.js";
import { followInstance, useLive } from "./live.js";
import { access } from "./pages/access.js";
import { activity } from "./pages/activity.js";
import { connect } from "./pages/connect.js";
import { home } from "./pages/home.js";
import { settings } from "./pages/settings.js";
import { PassphrasePrompt } from "./sections/devices.js";
import { brake, STATES } from "./sections/state.js";
import { Store } from "./store.js";
import { button, copyField } from "./ui/controls.js";
import { closeDialogs, Overlays } from "./ui/dialogs.js";
import { actions, badge, card, icon } from "./ui/parts.js";

/** @type {{ name: Icon, title: string, draw: (address: string[]) => Content }[]} */
const PAGES = [
  { name: "home", title: "Home", draw: home },
  { name: "activity", title: "Activity", draw: activity },
  { name: "access", title: "Access", draw: access },
  { name: "connect", title: "Connect", draw: connect },
  { name: "settings", title: "Settings", draw: settings },
];

const address = new Store("");

/**
 * @param {typeof PAGES[number]} current
 * @param {Status | undefined} status
 */
function header(current, status) {
  const waiting = status?.approvals_waiting ?? 0;
  const link = (/** @type {typeof current} */ { name, title }) =>
    h("a", { href: `#${name}`, "aria-current": name === current.name ? "page" : null }, icon(name), title, name === "home" && waiting > 0 && h("span", { class: "count", "aria-label": `${waiting} waiting` }, waiting));
  const state = status && (trouble.value ? badge("No answer", "bad") : status.paused ? badge("Paused", "warn") : badge(STATES[status.state].label, STATES[status.state].tone));
  return h(
    "header",
    {},
    h("a", { class: "brand", href: "#home" }, h("img", { src: `${PREFIX}/icon.svg`, alt: "", width: 26, height: 26 }), h("span", {}, "edgeward")),
    h("nav", { "aria-label": "Pages" }, PAGES.map(link)),
    h("div", { class: "state" }, state, status && brake(status.paused)),
  );
}

function signedOut() {
  const content = isRemote
    ? card("Signed out", "This browser's session has ended.", actions(button("Sign in", () => location.reload(), { class: "primary" })))
    : card("Sign in", "A link works once. Run this on the machine for a new one.", copyField("Command", "edgeward panel"));
  return h("main", { class: "alone" }, content);
}

function noAnswer() {
  const cause = isRemote ? "This device may be offline, or the machine or its edge may be down." : "If it has stopped, start it again. It then prints a new link to this panel.";
  return h("p", { class: "notice bad", role: "alert" }, h("strong", {}, "edgeward does not answer. "), cause, " What you see may be out of date.");
}

function SignedIn() {
  const [name, ...rest] = address.use().split("/");
  const page = PAGES.find((page) => page.name === name) ?? PAGES[0];
  const { data: status } = useLive(() => read("status"));
  // An app on the home screen can stay open through an update.
  const firstVersion = useRef(status?.version);
  firstVersion.current ??= status?.version;
  if (status && status.version !== firstVersion.current) location.reload();
  const waiting = status?.approvals_waiting;
  useLayoutEffect(() => void (document.title = `${waiting ? `(${waiting}) ` : ""}${page.title} · edgeward`), [page, waiting]);
  const content = h("div", { class: "stack", key: page.name }, page.draw(rest));
  return [header(page, status), h("main", { tabindex: -1 }, trouble.use() && noAnswer(), h("h1", {}, page.title), content), h(PassphrasePrompt, {}), h(Overlays, {})];
}

const App = () => (trouble.use() === "signed-out" ? signedOut() : h(SignedIn, {}));

async function navigate() {
  await useSignInLink();
  closeDialogs();
  address.set(location.hash.slice(1));
  if (document.activeElement?.closest(".tabs")) return;
  document.querySelector("main")?.focus({ preventScroll: true });
  scrollTo(0, 0);
}

addEventListener("hashchange", navigate);
void navigate().then(() => {
  render(h(App, {}), document.body);
  return followInstance();
});
