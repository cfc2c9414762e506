// The owner's actions. The session is in this origin's storage: a cookie would also be sent
// to every other port of this machine.

/** @import { Actions } from "./types.js" */

const SESSION = "session";

/** Why no action works just now: `signed-out`, `stopped`, or nothing. */
export const link = Object.assign(new EventTarget(), { trouble: "" });

/** @param {string} trouble */
function report(trouble) {
  if (link.trouble === trouble) return;
  link.trouble = trouble;
  link.dispatchEvent(new Event("change"));
}

/**
 * @param {string} path
 * @param {string | null} key
 * @param {unknown} body
 */
function post(path, key, body) {
  return fetch(path, { method: "POST", headers: { authorization: `Bearer ${key}` }, body: JSON.stringify(body) });
}

/** Trades the code of a sign-in link for a session, and takes it out of the address bar. */
export async function useSignInLink() {
  const code = new URLSearchParams(location.hash.slice(1)).get("code");
  if (!code) return;
  history.replaceState(null, "", "/#home");
  const response = await post("/sign-in", code, {});
  if (response.ok) localStorage.setItem(SESSION, (await response.json()).session);
}

/**
 * @template {keyof Actions} Name
 * @param {Name} name
 * @param {unknown} parameters
 * @returns {Promise<Actions[Name]>}
 */
export async function perform(name, parameters = {}) {
  const response = await post(`/api/${name}`, localStorage.getItem(SESSION), parameters).catch(() => {
    report("stopped");
    throw new Error("edgeward does not answer. Is it still running?");
  });
  report(response.status === 401 ? "signed-out" : "");
  const body = await response.json().catch(() => ({ error: response.statusText }));
  if (!response.ok) throw new Error(body.error);
  return body;
}
