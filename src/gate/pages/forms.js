// Lets a touch stand in for the passphrase in the gate's forms. It follows passkey.js in one module.
/* global canUsePasskeys, enrol, post, touch */

/** Runs one step at a time, and says on the page why it failed. */
function onClick(button, step, isWanted = () => true) {
  let isBusy = false;
  button.addEventListener("click", async (event) => {
    if (!isWanted()) return;
    event.preventDefault();
    if (isBusy) return;
    isBusy = true;
    await step().catch((error) => {
      // So fetch says that nothing came back, and json() that the edge answered in edgeward's place.
      const isUnanswered = error instanceof TypeError || error instanceof SyntaxError;
      const textContent = isUnanswered ? "edgeward did not answer. Check this device’s connection, and try again." : error.message;
      Object.assign(document.querySelector("#trouble"), { textContent, hidden: false });
      document.querySelector("form details")?.setAttribute("open", "");
    });
    isBusy = false;
  });
}

/** The gate says what to sign for exactly these fields, and is then sent them with the signature. */
async function submitWithTouch(button) {
  const { form } = button;
  form.elements.passphrase.value = "";
  const fields = new URLSearchParams(new FormData(form, button));
  fields.set("passkey", "ask");
  const asked = await fetch(form.getAttribute("action") ?? location.pathname, { method: "POST", body: fields, redirect: "manual" });
  if (asked.status >= 500) throw new TypeError();
  const { challenge } = await asked.json().catch(() => ({}));
  // With no challenge the page is out of date, and the gate's next one says how.
  if (challenge) form.elements.passkey.value = await touch(challenge);
  form.noValidate = true;
  form.requestSubmit(button);
  // The form's data is taken by now. Going back must not find a signature that is used up.
  form.elements.passkey.value = "";
}

async function acceptInvitation() {
  const invitation = location.hash.slice(1);
  const signedIn = invitation && (await post("/owner/sign-in", { invitation }));
  history.replaceState(null, "", location.pathname);
  const response = signedIn && !signedIn.ok ? signedIn : await enrol();
  if (!response.ok) throw new Error((await response.json()).error);
  location.replace("/owner");
}

for (const button of canUsePasskeys ? document.querySelectorAll("[data-passkey]") : []) {
  if (!button.form.elements.passkey) continue;
  button.hidden = false;
  onClick(button, () => submitWithTouch(button), () => button.dataset.passkey === "only" || !button.form.elements.passphrase.value);
}
for (const button of document.querySelectorAll("[data-enrol]")) onClick(button, acceptInvitation);
if (canUsePasskeys) document.querySelector("[data-fold]")?.removeAttribute("open");
// Back and reload then show the request as it stands, and don't send the last answer again.
if (location.pathname.startsWith("/approve/")) history.replaceState(null, "", location.href);
