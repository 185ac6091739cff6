// The cluster, live: a grid of shards by nodes, and what has changed while it was watched.

/** @import { Cluster, Context, Group, Member } from "../types.d.ts" */

import { read } from "../api.js";
import { badge, facts, fill, h, heading, panel } from "../dom.js";
import { bytes, count, counted } from "../format.js";
import { poll } from "../live.js";
import { reason } from "../messages.js";
import { notice } from "../states.js";

const PAUSE_MS = 500;
/** A router waits at most 1.2 seconds for the nodes, so one that takes this long has hung itself. */
const DEADLINE_MS = 3000;
const KEPT_EVENTS = 100;
/** Under load, a healthy replica always trails by a few entries. */
const BEHIND_ENTRIES = 100;

/** Every Raft group, by name. @param {Cluster} cluster @returns {Map<string, Group>} */
const groupsOf = ({ shards, meta }) => new Map([...shards.map((shard) => named(`Shard ${shard.id}`, shard)), named("Meta", meta)]);

/** @param {string} name @param {Group} group @returns {[string, Group]} */
const named = (name, group) => [name, group];

/** @param {Cluster} cluster */
function health(cluster) {
  if ([...groupsOf(cluster).values()].some(({ leader }) => leader === null)) return badge("No leader for some shards", "bad");
  if (cluster.nodes.some(({ disk_full }) => disk_full)) return badge("A disk is full", "bad");
  if (cluster.restoring) return badge("Restoring", "warn");
  if (cluster.nodes.some(({ up }) => !up)) return badge("Degraded", "warn");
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

/** @param {Cluster} cluster @param {Cluster} before */
function grid(cluster, before) {
  const earlier = groupsOf(before);
  const rows = [...groupsOf(cluster)].map(([name, group]) => h("tr", {},
    h("th", { scope: "row" }, name,
      group.leader === null ? h("small", { class: "error" }, "No leader")
      : h("small", {}, group.links === undefined ? "Domains, keys" : counted(group.links, "link"))),
    cluster.nodes.map((node) => cell(group, node, earlier.get(name)))));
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
export async function clusterView({ signal }) {
  /** @type {Cluster} */
  let shown = await read("/cluster", DEADLINE_MS);
  const [state, trouble, totals] = [h("span", { role: "status" }), h("div"), h("div")];
  const table = h("div", { class: "card grid", tabindex: 0, role: "region", "aria-label": "Shards by nodes" });
  const events = h("ol", { class: "events", tabindex: 0, "aria-label": "Changes" });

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
    fill(table, grid(cluster, shown));
    for (const text of happenings(shown, cluster)) {
      events.prepend(h("li", {}, h("time", { class: "muted" }, new Date().toLocaleTimeString()), " ", text));
      events.children[KEPT_EVENTS]?.remove();
    }
    shown = cluster;
  }

  show(shown);
  poll(PAUSE_MS, signal, async () => {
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
  return [heading("Cluster", "Shards by nodes, as this router sees them now.", state), trouble, totals, table, panel("Changes", events)];
}
