# shellcheck shell=bash
# The sections on a cluster's life: losing a node, idling, and running for long.

FAILOVERS=10
MEMORY_BUDGET_MIB=$((${LINKRAFT_CACHE_MB:-512} + 512))

disk_bytes() { du -s -B 1 "$work/data/$1" 2>/dev/null | cut -f 1 || true; }

# Waits for a load that was started as a server is, and fails if it did.
join_load() {
    wait "${pid_of[$1]}" || die "$1 failed: $(tail -n 3 "$work/$1.log")"
    unset "pid_of[$1]"
}

# The longest wait of any create, through the routers that live on, is how long writes stopped.
section_failover() {
    cluster_up
    fill_to 10000
    local trial victim others
    for ((trial = 0; trial < FAILOVERS; trial++)); do
        victim=$(api /api/v1/cluster | jq '.nodes | max_by(.leaders).id')
        others=$(tr , '\n' <<<"$LINKRAFT_URL" | sed "${victim}d" | paste -sd ,)
        start creates TERM "$load" create --url "$others" --client --rate 500 --connections 1024 --seconds 3
        start visits TERM "$load" redirect "$links_file" --url "$others" --rate 2000 --seconds 3
        sleep 1
        stop "linkraft$victim" KILL
        join_load creates
        join_load visits
        start_node "$victim"
        wait_until "node $victim is ready" is_ready "$victim"
        wait_until "the cluster has settled" is_settled
    done
    note "longest wait in each trial, ms" "$(jq -rs 'map(.max | round) | join(" ")' "$work/creates.log")"
    target "creates resume after a kill, median of $FAILOVERS" \
        "$(jq -s 'map(.max) | sort | .[length / 2 | floor] / 1000' "$work/creates.log")" '<' 1 s
    target "calls that failed meanwhile" "$(jq -s 'map(.failed) | add' "$work"/{creates,visits}.log)" '<=' 0 ''
    rm "$work"/{creates,visits}.log
}

section_idle() {
    local shards before share
    for shards in 8 64; do
        cluster_up --shards $shards
        sleep 3
        before=$(cpu_seconds "${servers[@]}")
        sleep "$steady"
        share=$(calc "($(cpu_seconds "${servers[@]}") - $before) * 100 / 3 / $steady")
        note "$shards shards" "$share% of a core for each node, $(memory_mib VmRSS "${servers[@]}") MiB"
        ((shards > 8)) || target "CPU of an idle node" "$share" '<' 2 %
    done
}

has_lines() { (($(wc -l <"$work/creates.log") >= $1 && $(wc -l <"$work/visits.log") >= $1)); }

section_soak() {
    cluster_up
    fill_to "$links"
    local every=$((soak < 240 ? (soak + 3) / 4 : 60)) span elections name
    local pace=(--seconds $((soak / every * every)) --every "$every" --connections 256)
    elections=$(metric raft_elections_total)
    start creates TERM "$load" create --rate "$CREATES_PER_SECOND" "${pace[@]}"
    start visits TERM "$load" redirect "$links_file" --rate "$REDIRECTS_PER_SECOND" "${pace[@]}"
    for ((span = 1; span <= soak / every; span++)); do
        if ((span < soak / every)); then
            until has_lines $span; do
                sleep 1
                all_must_run
            done
        else
            join_load creates
            join_load visits
        fi
        for name in creates visits; do
            print_run "$name until $((span * every)) s" "$(sed -n "${span}p" "$work/$name.log")"
        done
        note "" "memory $(memory_mib VmRSS "${servers[@]}") MiB, log $(($(disk_bytes 1/log) + 0 >> 20)) MiB"
    done
    target "calls that failed in the soak" "$(jq -s 'map(.failed) | add' "$work"/{creates,visits}.log)" '<=' 0 ''
    target "elections in the soak" "$(calc "$(metric raft_elections_total) - $elections")" '<=' 0 ''
    target "peak memory in the soak" "$(memory_mib VmHWM "${servers[@]}")" '<=' "$MEMORY_BUDGET_MIB" MiB
    rm "$work"/{creates,visits}.log
}
