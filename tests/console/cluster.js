// Real Linkraft processes on loopback, for the browser to talk to.

import { spawn } from "node:child_process";
import { randomBytes, randomUUID } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

const BINARY = process.env.LINKRAFT_BIN ?? join(import.meta.dirname, "../../target/debug/linkraft");
export const PATIENCE_MS = 60_000;

/** Waits until `check` passes. @template T @param {() => Promise<T>} check */
export async function eventually(check) {
  for (const deadline = Date.now() + PATIENCE_MS; ; await sleep(100)) {
    try {
      return await check();
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }
  }
}

/** A free address, with a port below those that outgoing connections take. */
const freeAddress = () =>
  eventually(async () => {
    const port = 10_000 + Math.floor(Math.random() * 20_000);
    const probe = createServer().listen(port, "127.0.0.1");
    await once(probe, "listening");
    await once(probe.close(), "close");
    return `127.0.0.1:${port}`;
  });

export class Cluster {
  key = randomBytes(16).toString("hex");
  #secret = randomBytes(16).toString("hex");
  #folder = mkdtempSync(join(tmpdir(), "linkraft-console-"));
  /** @type {Map<number, {http: string, peer: string, process?: import("node:child_process").ChildProcess}>} */
  #nodes = new Map();
  /** @type {string[]} */
  #flags = [];

  /** @param {number} nodes @param {number} [shards] */
  async up(nodes, shards) {
    this.#flags = shards ? ["--shards", String(shards)] : [];
    for (let id = 1; id <= nodes; id++) this.#nodes.set(id, { http: await freeAddress(), peer: await freeAddress() });
    for (const id of this.#nodes.keys()) this.start(id);
    await this.settled();
  }

  /** @param {number} id */
  url(id = 1) {
    return `http://${this.#nodes.get(id)?.http}`;
  }

  /** @param {number} id */
  start(id) {
    const node = this.#nodes.get(id);
    if (!node) throw new Error(`there is no node ${id}`);
    const peers = [...this.#nodes.values()].map(({ peer }) => peer).join(",");
    const flags = ["--data", join(this.#folder, String(id)), "--listen", node.http, "--peer-listen", node.peer, "--peers", peers];
    node.process = spawn(BINARY, ["serve", ...flags, ...this.#flags, "--public-url", this.url(), "--log-level", "error"], {
      env: { LINKRAFT_ADMIN_KEY: this.key, LINKRAFT_CLUSTER_SECRET: this.#secret },
      stdio: ["ignore", "ignore", "inherit"],
    });
  }

  /** @param {number} id */
  async kill(id) {
    const child = this.#nodes.get(id)?.process;
    if (child?.kill("SIGKILL")) await once(child, "exit");
  }

  /**
   * Makes a node hang while `steps` run: its ports stay open, and it answers nothing.
   * @param {number} id @param {() => Promise<void>} steps
   */
  async whileHung(id, steps) {
    const child = this.#nodes.get(id)?.process;
    child?.kill("SIGSTOP");
    try {
      await steps();
    } finally {
      child?.kill("SIGCONT");
    }
  }

  async down() {
    for (const id of this.#nodes.keys()) await this.kill(id);
    rmSync(this.#folder, { recursive: true });
  }

  settled() {
    return eventually(async () => {
      if (!(await this.api("GET", "/cluster")).settled) throw new Error("the cluster has not settled");
    });
  }

  /** A call that outlasts a restart or an election. @param {string} method @param {string} path @param {object} [body] */
  async api(method, path, body, node = 1) {
    const headers = { authorization: `Bearer ${this.key}`, "idempotency-key": randomUUID() };
    const response = await eventually(async () => {
      const answer = await fetch(`${this.url(node)}/api/v1${path}`, { method, headers, body: JSON.stringify(body) });
      if (answer.status >= 500) throw new Error(await answer.text());
      return answer;
    });
    if (!response.ok) throw new Error(`${method} ${path}: ${await response.text()}`);
    return [202, 204].includes(response.status) ? null : response.json();
  }
}
