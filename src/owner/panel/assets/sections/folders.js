// The shared folders.

/** @import { Folder } from "../types.js" */
import { isRemote, perform, read } from "../api.js";
import { live } from "../live.js";
import { button, checkbox, form, input } from "../ui/controls.js";
import { confirmed, isAgreed } from "../ui/dialogs.js";
import { list } from "../ui/list.js";
import { badge, card, code, onMachine } from "../ui/parts.js";

const SOURCES = {
  launch: "Given when edgeward was started",
  saved: "",
  default: "Shared until you add a folder",
};

export function folders() {
  const region = live(
    () => read("folders.list"),
    ({ folders }) => [list(folders, "Nothing is shared yet.", describe), onMachine("A folder is shared, or made writable,", addForm(folders))],
  );
  return card("Shared folders", "Clients see only these. Credentials and `.env` files stay protected inside them.", region);
}

/** @param {Folder[]} shared */
function addForm(shared) {
  const add = async (/** @type {FormData} */ values) => {
    // File managers put quotes around a copied path.
    const path = String(values.get("path")).trim().replace(/^(["'])(.*)\1$/, "$2");
    const parameters = { path, read_only: values.has("read_only") };
    if (!(await isAgreed("folders.add", parameters))) return;
    const byDefault = shared.find((folder) => folder.source === "default" && folder.path !== path);
    const consequence = `\`${byDefault?.path}\` is shared only until you pick a folder. Its files stay where they are, and you can share it again.`;
    if (byDefault && !(await confirmed("Share this instead of the default folder?", consequence, "Share"))) return;
    await perform("folders.add", parameters);
    return `Sharing ${path}.`;
  };
  return form("Share folder", add, input("Folder", { name: "path", required: true, placeholder: "~/projects" }), checkbox("Read-only", { name: "read_only" }));
}

/** @param {Folder} folder */
function describe({ path, read_only, available, source }) {
  const setAccess = () => perform("folders.access", { path, read_only: !read_only }).then(() => `${path} is ${read_only ? "writable" : "read-only"}.`);
  const remove = async () => {
    if (isRemote && !(await confirmed(`Stop sharing ${path}?`, "It can be shared again only on the machine.", "Stop sharing"))) return;
    const { still_inside } = await perform("folders.remove", { path });
    return still_inside ? { message: `Removed, but clients still reach it, as part of ${still_inside}.`, tone: "warn" } : `Stopped sharing ${path}.`;
  };
  return {
    key: path,
    title: [code(path), read_only && badge("Read-only"), !available && badge("Unavailable", "warn")],
    detail: SOURCES[source],
    actions: [
      !(read_only && isRemote) && button(read_only ? "Allow changes" : "Make read-only", setAccess),
      source === "saved" && button("Remove", remove, { class: "danger", "aria-label": `Remove ${path}` }),
    ],
  };
}
