// Passkeys in the browser, for the owner's app and for the gate's own pages.

export const canUsePasskeys = "PublicKeyCredential" in globalThis;

/** @param {string} text */
function fromBase64(text) {
  return Uint8Array.from(atob(text.replaceAll("-", "+").replaceAll("_", "/")), (char) => char.charCodeAt(0));
}

/** @param {ArrayBuffer} bytes */
function toBase64(bytes) {
  return btoa(String.fromCharCode(...new Uint8Array(bytes))).replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
}

/**
 * The browser's answer in the form that the gate reads.
 * @param {() => Promise<Credential | null>} ask
 * @param {string[]} parts
 */
async function ceremony(ask, parts) {
  if (!canUsePasskeys) throw new Error("This browser can’t use passkeys. Open the page in Safari or Chrome, or use the passphrase.");
  const { id, type, response } = /** @type {any} */ (
    await ask().catch((error) => {
      if (error.name === "InvalidStateError") throw new Error("This device has a passkey for edgeward already.");
      throw new Error(error.name === "NotAllowedError" ? "No passkey was used. Try again, or use the passphrase." : `The browser refused: ${error.message}`);
    })
  );
  return { id, rawId: id, type, response: Object.fromEntries(parts.map((part) => [part, toBase64(response[part])])) };
}

/**
 * Asks for one touch.
 * @param {string} challenge
 */
export async function touch(challenge) {
  const ask = () => navigator.credentials.get({ publicKey: { challenge: fromBase64(challenge), userVerification: "required" } });
  return JSON.stringify(await ceremony(ask, ["authenticatorData", "clientDataJSON", "signature"]));
}

/**
 * Posts JSON. If the gate wants proof and a passkey can give it, asks for a touch and posts again.
 * @param {string} path
 * @param {unknown} body
 * @param {Record<string, string>} headers
 */
export async function post(path, body, headers = {}) {
  const request = { method: "POST", body: JSON.stringify(body), headers };
  const response = await fetch(path, request);
  if (response.status !== 403) return response;
  const { challenge } = await response.clone().json().catch(() => ({}));
  const signed = challenge && (await touch(challenge).catch(() => null));
  return signed ? fetch(path, { ...request, headers: { ...headers, "x-passkey": signed } }) : response;
}

/** Makes a passkey on this device. Gives the gate's last answer, and throws if the browser refuses. */
export async function enrol() {
  const begun = await post("/owner/passkeys/begin", {});
  if (!begun.ok) return begun;
  const { rp, user, challenge, pubKeyCredParams, authenticatorSelection, excludeCredentials = [] } = await begun.json();
  const withBytes = (/** @type {any} */ named) => ({ ...named, id: fromBase64(named.id) });
  const publicKey = { rp, pubKeyCredParams, authenticatorSelection, user: withBytes(user), challenge: fromBase64(challenge), excludeCredentials: excludeCredentials.map(withBytes) };
  return post("/owner/passkeys/finish", await ceremony(() => navigator.credentials.create({ publicKey }), ["attestationObject", "clientDataJSON"]));
}
