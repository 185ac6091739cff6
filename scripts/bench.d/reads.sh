# shellcheck shell=bash
# The sections on redirects: the server on one core, and the load on another.

REDIRECTS_PER_SECOND=20000
on_server_core=(taskset -c 0)
on_load_core=(taskset -c 1)

# wrk_load URL: wrk counts any status under 400, so the load generator checks answers around it.
# It runs for --steady, so that checkpoints and folding clicks weigh what they do in the long run.
wrk_load() {
    "${on_load_core[@]}" wrk -t 1 -c 64 -d "$steady" -s "$parts/redirects.lua" "$1" \
        -- "$work/trace" "$root/tests/src/bin/load/visitor.headers" | tail -n 1
}

# time_redirects URL LINKS TRAFFIC...: warms the server with --links requests, one for each link
# in turn, and times it under each kind of traffic.
time_redirects() {
    local traffic visit=("${on_load_core[@]}" "$load" redirect "$2" --url "$1")
    measure "warming" "${visit[@]}" --traffic in-order --count "$links"
    for traffic in "${@:3}"; do
        # Drawn anew and too long to repeat, or a cache would only need to hold the trace.
        "$load" trace "$2" $((steady * 250000)) --traffic "$traffic" >"$work/trace"
        measure "$traffic, $(wc -l <"$2") links" wrk_load "$1"
        "${visit[@]}" --traffic "$traffic" --count 2000 >/dev/null
    done
    local timed=measure
    [[ $system != Linkraft ]] || timed=measure_steady
    $timed "fixed rate, $3" "${visit[@]}" --traffic "$3" --rate "$REDIRECTS_PER_SECOND" --seconds "$steady"
}

has_clicks() { (($(api "/api/v1/links/$(head -n 1 "$links_file" | cut -d ' ' -f 1)" | jq .clicks) > 0)); }

# compare_redirects COUNT TRAFFIC...: nginx always gets --links of the links, which is its
# better case.
compare_redirects() {
    needs wrk
    (($(nproc) > 1)) || die "redirects need two cores"
    single_up "${on_server_core[@]}"
    fill_to "$1"
    time_redirects "${LINKRAFT_URL%%,*}" "$links_file" "${@:2}"
    wait_until "clicks are counted" has_clicks
    target "peak memory, redirecting $1 links" "$(memory_mib VmHWM "${servers[@]}")" '<=' "$MEMORY_BUDGET_MIB" MiB
    [[ $peers ]] || return 0
    local ours=("${servers[@]}")
    head -n "$links" "$links_file" >"$work/data/nginx-links"
    [[ $keep || $attach ]] || stop linkraft1
    nginx_up "$work/data/nginx-links"
    time_redirects "http://127.0.0.1:$nginx_port" "$work/data/nginx-links" "${@:2}"
    servers=("${ours[@]}")
}

section_redirects() {
    compare_redirects "$links" zipf uniform
    ratio "redirects, Zipf / nginx" "$(best Linkraft/zipf)" "$(best nginx/zipf)" '>=' 1
}

section_large_redirects() {
    compare_redirects "$large" uniform
    ratio "redirects, uniform over $large links / nginx" "$(best Linkraft/uniform)" "$(best nginx/uniform)" '>=' 0.4
}
