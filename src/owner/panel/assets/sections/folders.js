// The shared folders.

/** @import { Folder } from "../types.js" */
import { perform } from "../api.js";
import { h } from "../dom.js";
import { live } from "../live.js";
import { performIfAgreed } from "../widening.js";
import { badge, button, card, checkbox, form, input, list } from "../widgets.js";

const SOURCES = {
  launch: "From --root or MCP_DATA_DIR",
  saved: "",
  default: "Shared until you add a folder",
};

export function folders() {
  const add = async (/** @type {FormData} */ values) => {
    // File managers put quotes around a copied path.
    const path = String(values.get("path")).trim().replace(/^(["'])(.*)\1$/, "$2");
    if (!(await performIfAgreed("folders.add", { path, read_only: values.has("read_only") }))) return;
    return `Sharing ${path}.`;
  };
  return card(
    "Shared folders",
    "Clients see only these. Credentials and `.env` files stay protected inside them.",
    live(
      () => perform("folders.list"),
      ({ folders }) => list(folders, "Nothing is shared yet.", describe),
    ),
    form("Share folder", add, input("Folder", { name: "path", required: true, placeholder: "~/projects" }), checkbox("Read-only", { name: "read_only" })),
  );
}

/** @param {Folder} folder */
function describe({ path, read_only, available, source }) {
  const flip = () => perform("folders.add", { path, read_only: !read_only });
  const remove = async () => {
    const { still_inside } = await perform("folders.remove", { path });
    return still_inside && `Clients still reach it, as part of ${still_inside}.`;
  };
  return {
    title: [h("code", {}, path), read_only && badge("Read-only"), !available && badge("Unavailable", "warn")],
    detail: SOURCES[source],
    actions: [
      button(read_only ? "Allow changes" : "Make read-only", flip, { "data-key": `flip ${path}` }),
      source === "saved" && button("Remove", remove, { class: "danger", "aria-label": `Remove ${path}` }),
    ],
  };
}
