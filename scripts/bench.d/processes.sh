# shellcheck shell=bash
# Starting, watching and ending servers. Only this script's own children are ever signalled.

# The process id and the stopping signal of each running server, by name.
declare -A pid_of=() signal_of=()
next_port=$((20000 + RANDOM % 10000))

needs() {
    local program
    for program; do
        command -v "$program" >/dev/null || die "$program is missing; see scripts/bench --help"
    done
}

# Sets each named variable to a free port, below those that outgoing connections take.
free_ports() {
    local name
    for name; do
        while ((++next_port)) && [[ $(ss -Htan "sport = :$next_port") ]]; do :; done
        printf -v "$name" %s "$next_port"
    done
}

# start NAME SIGNAL COMMAND...
start() {
    "${@:3}" >>"$work/$1.log" 2>&1 </dev/null &
    pid_of[$1]=$! signal_of[$1]=$2
}

# stop NAME [SIGNAL]
stop() {
    kill "-${2:-${signal_of[$1]}}" "${pid_of[$1]}" 2>/dev/null || true
    wait "${pid_of[$1]}" 2>/dev/null || true
    unset "pid_of[$1]"
}

stop_all() {
    local name
    for name in "${!pid_of[@]}"; do stop "$name"; done
    rm -rf "$work/data"
    mkdir -m 711 "$work/data"
    # What the last server left unwritten must not slow the next one's fsyncs.
    sync -f "$work"
}

all_must_run() {
    local name
    for name in "${!pid_of[@]}"; do
        kill -0 "${pid_of[$name]}" 2>/dev/null && continue
        tail "$work/$name.log" >&2
        die "$name has stopped"
    done
}

# wait_until WHAT COMMAND...
wait_until() {
    local deadline=$((SECONDS + 300))
    until "${@:2}" >/dev/null 2>&1; do
        all_must_run
        ((SECONDS < deadline)) || die "waited five minutes until $1"
        sleep 0.05
    done
}

# The CPU seconds that these processes have used, with their children's, dead or alive.
cpu_seconds() {
    local pid children=()
    for pid; do mapfile -t -O "${#children[@]}" children < <(pgrep -P "$pid"); done
    for pid in "$@" "${children[@]}"; do cat "/proc/$pid/stat" 2>/dev/null || true; done |
        awk -v hertz="$(getconf CLK_TCK)" \
            '{ sub(/.*\) /, ""); ticks += $12 + $13 + $14 + $15 } END { print ticks / hertz }'
}

# memory_mib FIELD PID...: the largest VmRSS or VmHWM among them.
memory_mib() {
    local pid
    for pid in "${@:2}"; do cat "/proc/$pid/status"; done |
        awk -v field="$1:" '$1 == field && $2 > most { most = $2 } END { print int(most / 1024) }'
}

finish() {
    local status=$? name
    print_targets
    if [[ $keep && ${pid_of[linkraft1]:-} ]]; then
        printf '\nLinkraft still runs. End it with: kill %s; rm -r %q\n' "${servers[*]}" "$work"
        echo "export LINKRAFT_URL=$LINKRAFT_URL LINKRAFT_KEY=$LINKRAFT_KEY" \
            "BENCH_PIDS='${servers[*]}' BENCH_LINKS=$links_file"
        for name in "${!pid_of[@]}"; do [[ $name == linkraft* ]] || stop "$name"; done
        return
    fi
    stop_all
    if ((status)); then
        echo "The logs are in $work" >&2
        rm -rf "$work/data" "$work"/{links,trace,backup,sample}
    else
        rm -rf "$work"
    fi
}
