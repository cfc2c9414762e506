// Sends files in parts, which get smaller until the edge takes them, and are sent again after a break.

const LARGEST_PART = 4 << 20;
const SMALLEST_PART = 64 << 10;
const MOST_TRIES = 40;
let partSize = LARGEST_PART;

/** Status 0 says that no answer came. `fetch` would tell nothing of the progress. */
function sendPart(url, part, onProgress) {
  return new Promise((resolve) => {
    const request = Object.assign(new XMLHttpRequest(), { responseType: "json", timeout: 180_000 });
    request.upload.onprogress = (event) => onProgress(event.loaded);
    request.onloadend = () => resolve({ status: request.status, ...request.response });
    request.open("POST", url);
    request.setRequestHeader("content-type", "application/octet-stream");
    request.send(part);
  });
}

/** Gives the name that it was saved under. */
async function sendFile(address, file, show) {
  const key = crypto.getRandomValues(new Uint32Array(2)).join("-");
  for (let offset = 0, tries = 0; tries < MOST_TRIES; ) {
    const query = new URLSearchParams({ key, name: file.name, size: file.size, offset });
    const part = file.slice(offset, offset + partSize);
    const { status, received, saved, error } = await sendPart(`${address}?${query}`, part, (sent) => show(offset + sent));
    if (saved) return saved;
    if (error) throw new Error(error);
    if (received !== undefined) {
      [offset, tries] = [received, 0];
      continue;
    }
    // A proxy may drop a request that it finds too large, and not say so.
    partSize = Math.max(partSize / 2, status === 413 ? SMALLEST_PART : Math.min(partSize, SMALLEST_PART * 8));
    tries += 1;
    if (tries > 3) show(offset, "Waiting for the connection…");
    await new Promise((resolve) => setTimeout(resolve, Math.min(100 * 2 ** tries, 10_000)));
  }
  throw new Error("The connection is lost, or the file can't be read. Pick it again.");
}

/** Shows the file at once, and gives the step that sends it. */
function addUpload(address, file) {
  const [row, name, bar, state] = ["li", "bdi", "progress", "small"].map((tag) => document.createElement(tag));
  name.textContent = file.name;
  state.textContent = "Waiting";
  bar.setAttribute("aria-label", file.name);
  row.append(name, bar, state);
  document.querySelector(".uploads").append(row);
  const show = (sent, remark) => {
    bar.value = sent / Math.max(file.size, 1);
    state.textContent = remark ?? (sent < file.size ? `${Math.floor(bar.value * 100)}%` : "Saving…");
  };
  bar.value = 0;
  return async () => {
    // A phone that dims its screen stops the page.
    const awake = await navigator.wakeLock?.request().catch(() => undefined);
    try {
      const saved = await sendFile(address, file, show);
      show(file.size || 1, saved === file.name ? "Saved" : `Saved as ${saved}`);
    } catch (error) {
      Object.assign(state, { className: "error", textContent: `Not saved. ${error.message}` });
      bar.remove();
    }
    awake?.release();
  };
}

for (const input of document.querySelectorAll("[data-parts]")) {
  let queue = Promise.resolve();
  document.querySelector("[data-pick]").addEventListener("click", () => input.click());
  input.addEventListener("change", () => {
    for (const file of input.files) queue = queue.then(addUpload(input.dataset.parts, file));
    input.value = "";
  });
}
