// The cluster, live: a grid of shards by nodes, and what has changed while it was watched.

/** @import { Cluster, Context, Group, Member, Shard } from "../types.d.ts" */

import { may, read } from "../api.js";
import { badge, facts, fill, h, heading, panel, redraw } from "../dom.js";
import { bytes, count, counted, percent } from "../format.js";
import { button } from "../icons.js";
import { poll } from "../live.js";
import { reason } from "../messages.js";
import { notice } from "../states.js";
import { askForSplit, splitHappenings, splitProgress } from "./shard-splits.js";

const PAUSE_MS = 500;
/** A router waits at most 1.2 seconds for the nodes, so one that takes this long has hung itself. */
const DEADLINE_MS = 3000;
const KEPT_EVENTS = 100;
/** Under load, a healthy replica always trails by a few entries. */
const BEHIND_ENTRIES = 100;
/** The grid has at most so many shards, until all are asked for. */
const LISTED_SHARDS = 32;

/** Every Raft group, by name. @param {Cluster} cluster @returns {Map<string, Group | Shard>} */
const groupsOf = ({ shards, meta }) => new Map([...shards.map((shard) => named(`Shard ${shard.id}`, shard)), named("Meta", meta)]);

/** @param {string} name @param {Group} group @returns {[string, Group]} */
const named = (name, group) => [name, group];

/** The shards that most need a look, and then the largest, in the order of their ids. @param {Shard[]} shards */
function notable(shards) {
  /** @param {Shard} shard */
  const urgency = ({ leader, joining, leaving, split, lag }) =>
    leader === null ? 5
    : joining.length || leaving.length ? 4
    : split ? (split.new_shard === null ? 2 : 3)
    : Number(Object.values(lag).some((entries) => entries > BEHIND_ENTRIES));
  const ranked = [...shards].sort((one, other) => urgency(other) - urgency(one) || other.bytes - one.bytes);
  return ranked.slice(0, LISTED_SHARDS).sort((one, other) => one.id - other.id);
}

/** @param {Cluster} cluster */
function health(cluster) {
  if ([...groupsOf(cluster).values()].some(({ leader }) => leader === null)) return badge("No leader for some shards", "bad");
  if (cluster.nodes.some(({ disk_full }) => disk_full)) return badge("A disk is full", "bad");
  if (cluster.restoring) return badge("Restoring", "warn");
  if (cluster.nodes.some(({ up }) => !up)) return badge("Degraded", "warn");
  if (cluster.shards.some(({ split }) => split)) return badge("Splitting", "accent");
  return cluster.settled ? badge("Settled", "good") : badge("Settling", "warn");
}

/** @param {Member} node @param {Member[]} all */
const nodeHead = (node, all) => h("th", { scope: "col" },
  h("strong", {}, `Node ${node.id}`), " ",
  !node.up ? badge("Down", "bad") : node.leaving ? badge("Draining", "warn") : badge("Up", "good"),
  h("small", { class: "place" }, [node.peer, node.zone].filter(Boolean).join(" · ")),
  node.up
    ? [h("small", {}, h("span", {}, `Leads ${node.leaders} of ${node.replicas}`), h("span", {}, bytes(node.disk_bytes ?? 0))),
      node.disk_free_bytes !== undefined && h("small", node.disk_low ? { class: "error" } : {},
        `${bytes(node.disk_free_bytes)} free${node.disk_full ? ", disk full" : node.disk_low ? ", disk nearly full" : ""}`),
      h("small", {}, node.safe_to_stop ? "Safe to stop" : "Must stay up")]
    : h("small", {}, "No answer"),
  all.some((other) => other.supports_version > node.supports_version) && h("small", {}, "Not upgraded yet"));

/** @param {Group} group @param {Member} node @param {Group} [before] */
function cell(group, { id, up }, before) {
  const isLeaving = group.leaving.includes(id);
  if (!group.replicas.includes(id) && !isLeaving) return h("td");
  const lag = group.lag[id] ?? 0;
  const [kind, text] =
    !up ? ["down", "Down"]
    : group.leader === id ? [before && before.leader !== id ? "leader new" : "leader", "Leader"]
    : group.joining.includes(id) ? ["moving", "Joining"]
    : isLeaving ? ["moving", "Leaving"]
    : [lag > BEHIND_ENTRIES ? "behind" : "", "Follower"];
  return h("td", {}, h("div", { class: `replica ${kind}` }, text, up && lag > 0 && h("small", {}, `lag ${count(lag)}`)));
}

/** @param {string} name @param {Group | Shard} group */
const groupHead = (name, group) => h("th", { scope: "row" }, name,
  "share" in group && h("span", { class: "muted" }, ` · ${percent(group.share)} of codes`),
  group.leader === null ? h("small", { class: "error" }, "No leader")
  : "links" in group ? h("small", {}, h("span", {}, counted(group.links, "link")), h("span", {}, bytes(group.bytes)))
  : h("small", {}, "Domains, keys"),
  "links" in group && splitProgress(group));

/** @param {Cluster} cluster @param {Cluster} before */
function grid(cluster, before) {
  const earlier = groupsOf(before);
  const rows = [...groupsOf(cluster)].map(([name, group]) => h("tr", {},
    groupHead(name, group), cluster.nodes.map((node) => cell(group, node, earlier.get(name)))));
  const heads = cluster.nodes.map((node) => nodeHead(node, cluster.nodes));
  return h("table", {}, h("thead", {}, h("tr", {}, h("td"), heads)), h("tbody", {}, rows));
}

/** What has happened between two answers, in words. @param {Cluster} before @param {Cluster} after */
function* happenings(before, after) {
  for (const { id, up, disk_full } of after.nodes) {
    const was = before.nodes.find((node) => node.id === id);
    if (!was) yield `Node ${id} joined`;
    else if (was.up !== up) yield `Node ${id} ${up ? "is back" : "went down"}`;
    else if (was.disk_full !== disk_full) yield `The disk of node ${id} ${disk_full ? "is full" : "has room again"}`;
  }
  for (const { id } of before.nodes) if (!after.nodes.some((node) => node.id === id)) yield `Node ${id} left`;
  yield* splitHappenings(before, after);
  const earlier = groupsOf(before);
  for (const [name, { leader, joining }] of groupsOf(after)) {
    const was = earlier.get(name);
    if (was?.leader !== leader) yield leader === null ? `${name} lost its leader` : `${name} is now led by node ${leader}`;
    for (const id of joining) if (!was?.joining.includes(id)) yield `${name} is being copied to node ${id}`;
  }
  if (after.cluster_version > before.cluster_version) yield `The cluster version rose to ${after.cluster_version}`;
  if (after.settled && !before.settled) yield "The cluster has settled";
}

/** @param {Context} context */
export async function clusterView({ me, signal }) {
  /** @type {Cluster} */
  let shown = await read("/cluster", DEADLINE_MS);
  const [state, trouble, totals] = [h("span", { role: "status" }), h("div"), h("div")];
  const table = h("div", { class: "card grid", tabindex: 0, role: "region", "aria-label": "Shards by nodes" });
  const events = h("ol", { class: "events", tabindex: 0, "aria-label": "Changes" });
  let showsAll = false;
  const toggle = button("", () => {
    showsAll = !showsAll;
    show(shown);
  });
  const note = h("span", { class: "muted" });
  const more = h("p", { class: "more-shards" });

  /** @param {Cluster} cluster */
  function show(cluster) {
    const { nodes, shards } = cluster;
    const isEveryShardCounted = shards.every(({ lag }) => Object.keys(lag).length > 0);
    fill(state, health(cluster));
    fill(totals, facts({
      "Nodes up": `${nodes.filter(({ up }) => up).length} of ${nodes.length}`,
      "Shards led": `${shards.filter(({ leader }) => leader !== null).length} of ${shards.length}`,
      Links: (isEveryShardCounted ? "" : "At least ") + count(shards.reduce((sum, { links }) => sum + links, 0)),
    }, "tiles"));
    fill(table, grid(showsAll ? cluster : { ...cluster, shards: notable(shards) }, shown));
    if (shards.length > LISTED_SHARDS && !more.hasChildNodes()) fill(more, toggle, note);
    redraw(toggle, [showsAll, shards.length], () => (showsAll ? "Show fewer" : `Show all ${count(shards.length)}`));
    fill(note, !showsAll && `These are the ${LISTED_SHARDS} shards that most need a look, or are largest.`);
    for (const text of [...happenings(shown, cluster)].slice(-KEPT_EVENTS)) {
      events.prepend(h("li", {}, h("time", { class: "muted" }, new Date().toLocaleTimeString()), " ", text));
      events.children[KEPT_EVENTS]?.remove();
    }
    shown = cluster;
  }

  show(shown);
  // An answer grows with the number of shards, so a large cluster is asked less often.
  poll(Math.max(PAUSE_MS, shown.shards.length), signal, async () => {
    try {
      /** @type {Cluster} */
      const cluster = await read("/cluster", DEADLINE_MS);
      if (table.ariaBusy || JSON.stringify(cluster) !== JSON.stringify(shown)) show(cluster);
      table.ariaBusy = null;
      fill(trouble);
    } catch (error) {
      if (table.ariaBusy) return;
      table.ariaBusy = "true";
      fill(state, badge("Out of contact", "bad"));
      fill(trouble, notice(`This is the last known state; another router may know more. ${reason(error)}`));
    }
  });
  const split = may(me, "admin") && button("Split a shard", () => askForSplit(shown));
  return [
    heading("Cluster", "Shards by nodes, as this router sees them now.", state, split),
    trouble, totals, table, more, panel("Changes", events),
  ];
}
