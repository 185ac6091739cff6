// Changing a link: editing, disabling, deleting, restoring and purging it.

/** @import { Link } from "../types.d.ts" */
/** @import { Watch } from "../live.js" */

import { readableUrl, shortName } from "../addresses.js";
import { isCause, isUnsure, linkPath, write } from "../api.js";
import { formDialog, toast } from "../dialogs.js";
import { fill, h } from "../dom.js";
import { editDialog } from "../editor.js";
import { box, checkbox, field, input } from "../fields.js";
import { linkFields, linkSettings } from "../link-fields.js";
import { linkSummary, readLink, stateOf } from "../link-parts.js";

/**
 * Runs a write, and shows the link as it is afterwards. Where the answer is lost or the link has
 * changed meanwhile, the write still counts as done if the link is as it would have left it.
 * @param {Link} link @param {Watch<Link>} live @param {() => Promise<Link | undefined>} send @param {(link: Link) => unknown} isDone
 * @param {(link: Link) => void} [onChanged] Is given a link that someone else has changed in another way.
 */
async function change(link, live, send, isDone, onChanged) {
  try {
    const answer = await send();
    return answer ? live.set(answer) : await live.refresh();
  } catch (error) {
    // If this read fails too, the write's own error is the one to show.
    const current = await readLink(link).catch(() => null);
    if (!current) throw error;
    live.set(current);
    const isStale = isCause(error, "stale_version");
    if ((isStale || isUnsure(error)) && isDone(current)) return;
    if (!isStale) throw error;
    onChanged?.(current);
    throw new Error("Someone has changed this link meanwhile. Check it as it is now, then try again.", { cause: error });
  }
}

/** What to say of a link that is meant to redirect again, and may not. @param {string} done @param {Link} link */
const withState = (done, link) => (stateOf(link) === "Live" ? done : `${done}, but it is ${stateOf(link).toLowerCase()}`);

/** @param {Link} link @param {boolean} disabled @param {Watch<Link>} live */
export async function setDisabled(link, disabled, live) {
  await change(link, live, () => write("PATCH", linkPath(link), { disabled }), (current) => Boolean(current.disabled) === disabled);
  return disabled ? "Link disabled" : withState("Link enabled", { ...link, disabled });
}

/** @param {Link} link @param {Watch<Link>} live */
export async function restore(link, live) {
  await change(link, live, () => write("POST", linkPath(link, "/undelete"), undefined, link.version), (current) => !current.deleted_at);
  return withState("Link restored", { ...link, deleted_at: undefined });
}

/**
 * Deletes or purges a link only as the dialog shows it.
 * @param {Link} link @param {Watch<Link>} live @param {{verb: string, warning: string, purge: boolean}} kind
 */
function confirmRemoval(link, live, { verb, warning, purge }) {
  const summary = h("div", {}, linkSummary(link));
  /** @param {Link} current */
  function onChanged(current) {
    fill(summary, linkSummary(current));
    // A link that is back in use has to be deleted again before it can be purged.
    if (!purge || current.deleted_at) link = current;
  }
  const send = () => write("DELETE", linkPath(link, "", { purge }), undefined, link.version);
  formDialog({ title: `${verb} ${shortName(link)}?`, verb, danger: true }, [h("p", {}, warning), summary],
    () => change(link, live, send, (current) => (purge ? current.purged : current.deleted_at), onChanged),
    () => toast(purge ? "Link purged" : "Link deleted"));
}

/** @param {Link} link @param {Watch<Link>} live */
export const confirmDelete = (link, live) => confirmRemoval(link, live, {
  verb: "Delete", purge: false, warning: "It stops redirecting wherever it was shared or printed. You can restore it later.",
});

/** @param {Link} link @param {Watch<Link>} live */
export const confirmPurge = (link, live) => confirmRemoval(link, live, {
  verb: "Purge", purge: true, warning: "Its destination, labels and clicks are erased. This cannot be undone, and the code stays taken.",
});

/** A destination is edited unescaped only if the server would escape it to the same URL again. @param {string} url */
const editableUrl = (url) => (URL.canParse(url) && new URL(readableUrl(url)).href === url ? readableUrl(url) : url);

/** @param {Link} link */
function editFields(link) {
  const force = checkbox("Change the destination, though others may have printed this link", box("force"));
  force.hidden = !link.shared;
  const destination = field("Destination", input("url", { value: editableUrl(link.url), required: true, inputmode: "url" }));
  return [destination, force, h("div", { class: "fields" }, linkFields(link))];
}

/** @param {Link} link @param {Watch<Link>} live */
export function edit(link, live) {
  const editor = editDialog({
    title: `Edit ${shortName(link)}`,
    noun: "Link",
    stored: link,
    fields: editFields,
    settings: (values) => ({ url: values.url, ...linkSettings(values) }),
    refresh: live.refresh,
    async load() {
      const current = await readLink(link);
      if (current.deleted_at) throw new Error(`Someone has ${current.purged ? "purged" : "deleted"} this link meanwhile.`);
      return current;
    },
    async save(patch, current, values) {
      // A link does not say whether its `confirm` was chosen or follows its limit, so the two go together.
      if ("max_visits" in patch) patch.confirm = linkSettings(values).confirm;
      try {
        return await write("PATCH", linkPath(link, "", { force: Boolean(values.force) }), patch, current.version);
      } catch (error) {
        if (isCause(error, "shared_link")) editor.querySelector(".field:has([name=force])")?.removeAttribute("hidden");
        throw error;
      }
    },
  });
}
