# shellcheck shell=bash
# Linkraft as shipped: default settings, fsync, an API key and encrypted peers.

declare -a http_ports=() peer_ports=()
node_flags=() links_file=''

secret() { od -An -N24 -tx1 /dev/urandom | tr -d ' \n'; }

api() { curl -fsS --noproxy '*' -H "Authorization: Bearer $LINKRAFT_KEY" "${LINKRAFT_URL%%,*}$1" "${@:2}"; }

is_settled() { [[ $(api /api/v1/cluster | jq .settled) == true ]]; }

is_ready() { curl -fs --noproxy '*' "http://127.0.0.1:${http_ports[$1]}/-/ready"; }

stored_links() { api /api/v1/cluster | jq '[.shards[].links] | add'; }

# A metric's sum over all its labels and all nodes.
metric() {
    local url
    for url in ${LINKRAFT_URL//,/ }; do LINKRAFT_URL=$url api /-/metrics; done |
        awk -v name="^linkraft_$1([{ ]|$)" '$0 ~ name { sum += $NF } END { print sum + 0 }'
}

# start_node N [WRAPPER...]
start_node() {
    local flags=(--data "$work/data/$1" --listen "127.0.0.1:${http_ports[$1]}" "${node_flags[@]}")
    [[ ! ${peer_ports[$1]:-} ]] || flags+=(--peer-listen "127.0.0.1:${peer_ports[$1]}")
    start "linkraft$1" KILL "${@:2}" "$linkraft" serve "${flags[@]}"
    servers[$1 - 1]=${pid_of[linkraft$1]}
}

# Clears the way for a new Linkraft. It fails where there is one to attach to instead.
linkraft_anew() {
    stop_all
    system=Linkraft servers=() http_ports=() peer_ports=() node_flags=()
    if [[ $attach ]]; then
        read -ra servers <<<"${BENCH_PIDS:?is needed with --attach}"
        links_file=${BENCH_LINKS:?is needed with --attach}
        return 1
    fi
    links_file=$work/links
    rm -f "$links_file"
    LINKRAFT_KEY=$(secret) LINKRAFT_CLUSTER_SECRET=$(secret)
    export LINKRAFT_URL LINKRAFT_KEY LINKRAFT_CLUSTER_SECRET LINKRAFT_ADMIN_KEY=$LINKRAFT_KEY
}

# Three nodes, with these flags besides.
# shellcheck disable=SC2120 # Most sections add none.
cluster_up() {
    linkraft_anew || return 0
    free_ports 'http_ports['{1,2,3}']' 'peer_ports['{1,2,3}']'
    node_flags=(--peers "$(IFS=, && echo "${peer_ports[*]/#/127.0.0.1:}")" "$@")
    LINKRAFT_URL=$(IFS=, && echo "${http_ports[*]/#/http://127.0.0.1:}")
    local n
    for n in 1 2 3; do start_node $n; done
    for n in 1 2 3; do wait_until "node $n is ready" is_ready $n; done
    wait_until "the cluster has settled" is_settled
}

# One process, run through this wrapper.
single_up() {
    linkraft_anew || return 0
    free_ports 'http_ports[1]'
    LINKRAFT_URL=http://127.0.0.1:${http_ports[1]}
    start_node 1 "$@"
    wait_until "the node has settled" is_settled
}

# Makes links until the file lists about this many.
fill_to() {
    touch "$links_file"
    local count=$(($1 - $(wc -l <"$links_file")))
    ((count < $1 / 1000 + 1)) || measure "loading $count links" "$load" fill "$links_file" $count
}

# As measure, and says whether the run spanned a checkpoint, as a fair one must.
measure_steady() {
    local before
    before=$(metric checkpoint_seconds_count)
    measure "$@"
    note "" "checkpoints in that run: $(calc "$(metric checkpoint_seconds_count) - $before")"
}
