// The API's answers, as far as the console reads them, and what a view is given.

export type Role = "metrics" | "read" | "write" | "admin";

export interface Key {
  id: string;
  name: string;
  role: Role;
  domain?: string;
  created_at: string;
}

export interface Link {
  code: string;
  domain: string;
  short_url: string;
  url: string;
  created_at: string;
  created_by: string;
  updated_at: string;
  version: number;
  clicks: number;
  title?: string;
  tags?: string[];
  starts_at?: string;
  expires_at?: string;
  max_visits?: number;
  visits?: number;
  redirect_status?: number;
  forward_query?: boolean;
  confirm?: boolean;
  disabled?: boolean;
  shared?: boolean;
  deleted_at?: string;
  purged?: boolean;
}

export interface Page {
  links: Link[];
  next: string | null;
}

export interface Stats {
  clicks: number;
  bots: number;
  by_day: Record<string, number>;
  referrers: Record<string, number>;
  devices: Record<string, number>;
}

export interface Domain {
  host: string;
  aliases: string[];
  imported_hosts: string[];
  catch_all: boolean;
  base_url: string;
  root_url: string | null;
  preset: string;
  strategy: string;
  alphabet: string;
  length: number;
  drawn_length?: number;
  ignore_case: boolean;
  scatter: boolean;
  epoch?: string;
  miss_limit: number;
  serve_stale_secs: number;
  schemes: string[];
  sample_code: string;
  usage?: { links: number; codes: number; used: number };
  takes_over?: { hosts: string[]; links?: number; detail: string };
}

export interface Member {
  id: number;
  peer: string | null;
  up: boolean;
  zone?: string;
  leaving: boolean;
  safe_to_stop: boolean;
  replicas: number;
  leaders: number;
  version?: string;
  supports_version: number;
  engine?: string;
  disk_bytes?: number;
  disk_free_bytes?: number;
  disk_reserve_bytes?: number;
  disk_low: boolean;
  disk_full: boolean;
}

export interface Group {
  leader: number | null;
  replicas: number[];
  joining: number[];
  leaving: number[];
  lag: Record<string, number>;
}

export interface Shard extends Group {
  id: number;
  links: number;
  bytes: number;
  share: number;
  parent?: number;
  split?: { new_shard: number | null; percent: number; waiting_for?: string };
}

export interface Cluster {
  settled: boolean;
  restoring: boolean;
  cluster_version: number;
  nodes: Member[];
  shards: Shard[];
  meta: Group;
}

export interface Context {
  me: Key;
  /** What follows the `?` in the address's fragment. */
  query: URLSearchParams;
  /** Fires when the user leaves the view. */
  signal: AbortSignal;
}

export type Child = Node | string | false | null | undefined | Child[];
