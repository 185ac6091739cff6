# shellcheck shell=bash
# The sections that time every other feature, on a small store and on a large one.

SMALL_LINKS=10000
COMMAND_RUNS=20

# timed LABEL COUNT COMMAND...: one long command that handles so many links.
timed() { measure "$1" rate_of "${@:2}"; }

rate_of() {
    local began=$EPOCHREALTIME
    "${@:2}" >/dev/null 2>>"$work/commands.log" || return
    echo "{\"done\": $1, \"failed\": 0, \"rate\": $(calc "$1 / ($EPOCHREALTIME - $began)")}"
}

# Through the client library, which makes one HTTP request for each of these.
time_calls() {
    local call callers
    for call in get:64 edit:64 stats:64 miss:64 list:1 list-tag:1 search:1; do
        callers=${call#*:} call=${call%:*}
        measure "$call, $callers at a time" \
            "$load" call "$call" "$work/sample" --connections "$callers" --seconds $(((seconds + 2) / 3))
    done
}

# Runs a command once for each of some links, with the link's code in place of {}.
for_some_codes() { head -n $COMMAND_RUNS "$work/sample" | cut -d ' ' -f 1 | xargs -I {} "$linkraft" "$@"; }

time_commands() {
    local command
    for command in 'get {}' 'edit {} --title new' 'stats {}' list 'list --search example'; do
        # shellcheck disable=SC2086 # The words are arguments.
        timed "linkraft ${command/ \{\}/}" $COMMAND_RUNS for_some_codes $command
    done
}

# An even sample of at most --links of the links, since the load generator reads its file whole.
take_sample() { awk -v step=$(($1 / links)) 'step < 2 || NR % step == 0' "$links_file" >"$work/sample"; }

time_features() {
    take_sample "$1"
    time_calls
    time_commands
}

has_grown() { [[ $(api /api/v1/cluster | jq '.settled and .nodes[3].replicas > 0') == true ]]; }

add_node() {
    free_ports 'http_ports[4]' 'peer_ports[4]'
    node_flags=(--join "127.0.0.1:${peer_ports[1]}")
    local began=$EPOCHREALTIME moved
    start_node 4
    wait_until "node 4 has its replicas" has_grown
    moved=$(api /api/v1/cluster | jq '[.shards[] | select(.replicas | index(4)).links] | add')
    note "moving replicas to a fourth node" "$moved links in $(calc "$EPOCHREALTIME - $began") s"
}

# What moves whole stores about. It ends with a restored cluster.
time_bulk_work() {
    local stored
    stored=$(stored_links)
    timed export "$stored" "$linkraft" export
    timed backup "$stored" "$linkraft" backup "$work/backup"
    { echo code,url && sed 's/ /-new,/' "$work/sample"; } >"$work/data/new.csv"
    timed "import of $(wc -l <"$work/sample") rows" "$(wc -l <"$work/sample")" "$linkraft" import "$work/data/new.csv"
    add_node
    note "peak memory" "$(memory_mib VmHWM "${servers[@]}") MiB"
    cluster_up
    timed restore "$stored" "$linkraft" restore "$work/backup"
    "$load" redirect "$work/sample" --traffic uniform --count 2000 >/dev/null
    rm "$work/backup"
}

section_small_store() {
    cluster_up
    fill_to $SMALL_LINKS
    time_features $SMALL_LINKS
    time_bulk_work
}

section_large_store() {
    local size stored theirs='' began
    cluster_up
    for size in "$links" "$large"; do
        fill_to "$size"
        measure_steady "single creates at $size links" creates --connections 256
    done
    ratio "creates at $large links / at $links" \
        "$(best "Linkraft/single creates at $large ")" "$(best "Linkraft/single creates at $links ")" '>=' 0.7

    # Straight after the creates, so that there is a log to replay.
    stop linkraft3 KILL
    began=$EPOCHREALTIME
    start_node 3
    wait_until "node 3 is ready" is_ready 3
    target "ready after a kill" "$(calc "$EPOCHREALTIME - $began")" '<=' 5 s
    wait_until "the cluster has settled" is_settled
    note "settled after a kill" "$(calc "$EPOCHREALTIME - $began") s"

    sleep "$settle"
    stored=$(stored_links)
    size=$(calc "($(disk_bytes 1) + $(disk_bytes 2) + $(disk_bytes 3)) / 3 / $stored")
    note "disk for each link and replica" "$size bytes, of which log $(calc "$(disk_bytes 1/log) / $stored")"

    time_features "$large"
    target "peak memory of a node" "$(memory_mib VmHWM "${servers[@]}")" '<=' "$MEMORY_BUDGET_MIB" MiB
    [[ ! $keep ]] || return 0
    time_bulk_work
    if [[ $peers ]]; then
        postgres_up 0
        sql "copy links (code, url) from stdin (delimiter ' ')" <"$work/sample"
        theirs=$(sql "select round(pg_total_relation_size('links') / count(*)::numeric, 1) from links")
        note "disk for each link, with its key" "$theirs bytes"
    fi
    ratio "disk for each link / PostgreSQL" "$size" "$theirs" '<=' 1
}
