# shellcheck shell=bash
# Timing a run, printing its figures, and setting them against the targets.

# Whose run is next, and its process ids. Whatever starts a server sets both.
system='' servers=()
# Each run's JSON line, by "SYSTEM/LABEL".
declare -A results=()
targets=()

calc() { awk "BEGIN { print ($1) }"; }

# measure LABEL COMMAND...: runs a command that prints one line as the load generator does.
measure() {
    local label=$1 before line
    if [[ $profile && $system == Linkraft ]]; then
        mkdir -p "$profile"
        start perf TERM perf record -g -F 999 -p "$(IFS=, && echo "${servers[*]}")" \
            -o "$profile/$section-${label//[^a-zA-Z0-9]/-}.data"
    fi
    before=$(cpu_seconds "${servers[@]}")
    line=$("${@:2}") || die "$system, $label: the run failed"
    # A peer at zero would flatter the ratio. pgbench can spend a short run on connecting.
    [[ $(jq '.done > 0' <<<"$line") == true ]] || die "$system, $label: nothing was done; raise --seconds"
    line=$(jq -c ".cpu = ($(cpu_seconds "${servers[@]}") - $before) * 1e6 / .done" <<<"$line")
    [[ ! ${pid_of[perf]:-} ]] || stop perf
    results[$system/$label]=$line
    print_run "$label" "$line"
}

print_run() {
    jq -r '[.rate, .cpu, .p50, .p99, .p999, .failed] | map(. // "-") | @tsv' <<<"$2" |
        awk -v who="$system" -v label="$1" '{
            printf "  %-10s %-38s %8.0f/s", who, label, $1
            if ($2 != "-") printf " %8.1f us CPU", $2
            if ($3 != "-") printf "   p50 %.2f  p99 %.2f  p99.9 %.2f ms", $3, $4, $5
            print ($6 ? "   " $6 " FAILED" : "")
        }'
}

# note LABEL TEXT: a figure that is not a rate.
note() { printf '  %-10s %-38s %s\n' "$system" "$1" "$2"; }

# best SYSTEM/LABEL [FIELD]: the highest figure of the runs whose names start so; nothing if none ran.
best() {
    local name
    for name in "${!results[@]}"; do
        [[ $name != "$1"* ]] || echo "${results[$name]}"
    done | jq -s "map(.${2:-rate}) | max // empty"
}

# target WHAT FIGURE OPERATOR BOUND UNIT
target() {
    local verdict=MISSED
    [[ $(calc "$2 $3 $4") == 0 ]] || verdict=met
    targets+=("$(printf '  %-62s %9.2f %-5s %2s %-6s %s' "$1" "$2" "$5" "$3" "$4" $verdict)")
}

# ratio WHAT OURS THEIRS OPERATOR BOUND: skipped where the peer did not run.
ratio() {
    [[ $3 ]] || return 0
    target "$1" "$(calc "$2 / $3")" "$4" "$5" x
}

print_targets() {
    ((${#targets[@]})) || return 0
    printf '\ntargets\n'
    printf '%s\n' "${targets[@]}"
}
