// The owner's actions, at either door. On the gate the session is a cookie. On the machine it is
// in this origin's storage, since a cookie would also be sent to every other port.

/** @import { Actions } from "./types.js" */
import { enrol, post } from "./passkey.js";
import { Store } from "./store.js";

const SESSION = "session";

export const PREFIX = document.documentElement.dataset.prefix;
export const isRemote = PREFIX !== "";

/** Why no action works just now. */
export const trouble = new Store(/** @type {"signed-out" | "no-answer" | null} */ (null));

/** Set while an action waits for the passphrase. It takes whether that was given. */
export const proofWanted = new Store(/** @type {((isGiven: boolean) => void) | null} */ (null));

/** @param {() => Promise<Response>} send */
async function answerTo(send) {
  const response = await send();
  // What is not JSON comes from the edge, in edgeward's place.
  const body = await response.json().catch(() => undefined);
  if (body === undefined) throw noAnswer();
  trouble.set(response.status === 401 ? "signed-out" : null);
  if (response.ok) return body;
  if (body.code !== "needs_proof") throw new Error(body.error);
  const isGiven = await new Promise((resolve) => proofWanted.set(resolve));
  proofWanted.set(null);
  if (!isGiven) throw new Error("Nothing was changed.");
  return answerTo(send);
}

function noAnswer() {
  trouble.set("no-answer");
  return new Error("edgeward did not answer, so this may or may not have been done.");
}

/** @returns {Record<string, string>} */
const credentials = (key = localStorage.getItem(SESSION)) => (isRemote ? {} : { authorization: `Bearer ${key}` });

/**
 * @param {string} path
 * @param {unknown} body
 */
const send = (path, body) => post(PREFIX + path, body, credentials()).catch(() => Promise.reject(noAnswer()));

/**
 * @template {keyof Actions} Name
 * @param {Name} name
 * @param {unknown} parameters
 * @returns {Promise<Actions[Name]>}
 */
export const perform = (name, parameters = {}) => answerTo(() => send(`/api/${name}`, parameters));

/** @type {Map<string, Promise<any>>} */
let reads = new Map();

/** Answers that are on their way may be older than a change, so no later read may share them. */
export function forgetReads() {
  reads = new Map();
}

/**
 * For an action that changes nothing. Parts of a page that ask at the same time share one request.
 * @type {typeof perform}
 */
export function read(name, parameters = {}) {
  const [key, underWay] = [JSON.stringify([name, parameters]), reads];
  const answer = underWay.get(key) ?? perform(name, parameters).finally(() => underWay.delete(key));
  underWay.set(key, answer);
  return answer;
}

let lastCount = 0;

/** A long poll, which every edge lets through. It also ends by itself. If it fails, the next read finds out why. */
export async function untilChanged() {
  const parameters = JSON.stringify({ after: trouble.value ? 0 : lastCount });
  const answer = fetch(`${PREFIX}/api/events.wait`, { method: "POST", headers: credentials(), body: parameters }).then((response) => response.json());
  lastCount = (await answer.catch(() => ({}))).count ?? 0;
}

/** Trades the code of a sign-in link for a session, and takes it out of the address bar. */
export async function useSignInLink() {
  const code = new URLSearchParams(location.hash.slice(1)).get("code");
  if (!code || isRemote) return;
  history.replaceState(null, "", "/#home");
  const response = await post("/sign-in", {}, credentials(code)).catch(() => null);
  if (!response?.ok) return;
  localStorage.setItem(SESSION, (await response.json()).session);
  trouble.set(null);
}

/** @param {string} passphrase */
export const givePassphrase = (passphrase) => answerTo(() => send("/sign-in", { passphrase }));

export const addPasskey = () => answerTo(enrol);
