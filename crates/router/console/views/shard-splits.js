// Splits of shards: how far one has come, and the dialog that asks for one.

/** @import { Cluster, Shard } from "../types.d.ts" */

import { creator } from "../api.js";
import { formDialog, toast } from "../dialogs.js";
import { h, sized } from "../dom.js";
import { field, select } from "../fields.js";
import { bytes, counted } from "../format.js";

/** @param {Shard} shard */
export function splitProgress({ split }) {
  if (!split) return null;
  const { new_shard, percent, waiting_for } = split;
  if (new_shard === null) return h("small", { class: "split" }, `Split waiting${waiting_for ? ` for ${waiting_for}` : ""}`);
  return [h("small", { class: "split" }, `Splitting, ${percent}% copied`), sized(percent / 100, { class: "meter" })];
}

/** The splits that were asked for or have ended between two answers, in words. @param {Cluster} before @param {Cluster} after */
export function* splitHappenings(before, after) {
  const added = after.shards.slice(before.shards.length);
  for (const { id, parent } of added) yield `Shard ${id} was split from shard ${parent}`;
  for (const { id, split } of after.shards) {
    const was = before.shards[id]?.split;
    if (split && !was) yield `Shard ${id} is to be split`;
    if (!was || split) continue;
    // The new shard can be listed a moment before its split ends.
    const candidates = was.new_shard === null ? added : after.shards.slice(was.new_shard);
    if (!candidates.some(({ parent }) => parent === id)) yield `The split of shard ${id} was cancelled`;
  }
}

/** Offers the shards that are not being split, the largest first. @param {Cluster} cluster */
export function askForSplit({ shards }) {
  const offered = shards.filter(({ split }) => !split).sort((one, other) => other.bytes - one.bytes);
  if (!offered.length) return toast("Every shard is being split already");
  // A request that is sent again after the split has ended must not split the shard once more.
  const senders = new Map(offered.map(({ id }) => [String(id), creator(`/cluster/shards/${id}/split`)]));
  /** @param {Shard} shard @returns {[string, string]} */
  const option = (shard) => [String(shard.id), `Shard ${shard.id} · ${counted(shard.links, "link")} · ${bytes(shard.bytes)}`];
  formDialog({ title: "Split a shard", verb: "Split" }, [
    h("p", {}, "A new shard takes half of its links, while they go on being served. Shards cannot be joined again."),
    field("Shard", select("shard", offered.map(option))),
  ], async ({ shard = "" }) => senders.get(shard)?.({}), () => toast("The split has been asked for"));
}
