# shellcheck shell=bash
# The sections on creating links. Every system has three replicas and is warmed for a second.

CREATES_PER_SECOND=2000

creates() { "$load" create --seconds "$seconds" "$@"; }

warm_cluster_up() {
    cluster_up
    "$load" create --seconds 1 >/dev/null
}

warm_postgres_up() {
    postgres_up 2
    postgres_load create.sql 64 1 >/dev/null
}

warm_etcd_up() {
    etcd_up
    etcd_load --seconds 1 >/dev/null
}

section_creates() {
    local n
    if [[ $peers ]]; then
        warm_postgres_up
        # A process for each connection makes more than these slower.
        for n in 64 256; do measure "single, $n connections" postgres_load create.sql $n "$seconds"; done
        warm_etcd_up
        for n in $connections; do
            measure "single, $n connections" etcd_load --connections "$n" --seconds "$seconds"
        done
    fi
    warm_cluster_up
    for n in $connections; do measure "single, $n connections" creates --connections "$n"; done
    ratio "single creates / PostgreSQL" "$(best Linkraft/single)" "$(best PostgreSQL/single)" '>=' 2
    ratio "single creates / etcd" "$(best Linkraft/single)" "$(best etcd/single)" '>=' 6
}

section_latency() {
    local one="one at a time" fixed="fixed rate" pace=(--rate "$CREATES_PER_SECOND" --seconds "$steady")
    if [[ $peers ]]; then
        warm_postgres_up
        measure "$one" postgres_load create.sql 1 "$seconds"
        measure "$fixed" postgres_load create.sql 64 "$steady" --rate "$CREATES_PER_SECOND"
        warm_etcd_up
        measure "$one" etcd_load --connections 1 --seconds "$seconds"
        measure "$fixed" etcd_load "${pace[@]}"
    fi
    warm_cluster_up
    measure "$one" creates --connections 1
    measure_steady "$fixed" "$load" create "${pace[@]}"
    ratio "median of one create at a time / etcd" "$(best "Linkraft/$one" p50)" "$(best "etcd/$one" p50)" '<=' 1
}

section_batches() {
    local batches="batches of 100, 16 connections" client="client library, 1600 callers" ours
    if [[ $peers ]]; then
        warm_postgres_up
        measure "$batches" postgres_load batch.sql 16 "$seconds"
        warm_etcd_up
        measure "$batches" etcd_load --batch 100 --connections 16 --seconds "$seconds"
    fi
    warm_cluster_up
    measure "$batches" creates --batch 100 --connections 16
    warm_cluster_up
    measure "$client" creates --client --connections 1600
    for ours in "$batches" "$client"; do
        ratio "${ours%,*} / etcd's batches" "$(best "Linkraft/$ours")" "$(best "etcd/$batches")" '>=' 2
        ratio "${ours%,*} / PostgreSQL's batches" "$(best "Linkraft/$ours")" "$(best "PostgreSQL/$batches")" '>=' 1
    done
}

# Each preset gets a new cluster, so that none meets a fuller store than another.
section_presets() {
    local preset way domain
    for preset in hash counter private print snowflake; do
        warm_cluster_up
        domain=$preset-$RANDOM.example
        api /api/v1/domains -d "{\"host\": \"$domain\", \"preset\": \"$preset\"}" >/dev/null
        measure "$preset, HTTP without a key" creates --domain "$domain" --connections 256
        measure "$preset, HTTP with a key" creates --domain "$domain" --connections 256 --keyed
        measure "$preset, client library" creates --domain "$domain" --connections 1600 --client
        [[ $preset != hash ]] || continue
        for way in "HTTP without a key" "HTTP with a key" "client library"; do
            ratio "$preset / hash, $way" "$(best "Linkraft/$preset, $way")" "$(best "Linkraft/hash, $way")" '>=' 0.7
        done
    done
}
