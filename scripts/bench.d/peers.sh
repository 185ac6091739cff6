# shellcheck shell=bash
# PostgreSQL, etcd and nginx, each set up to do Linkraft's job as well as it can.

PATH=$PATH:/usr/sbin:$(printf '%s\n' /usr/lib/postgresql/*/bin | sort -V | tail -n 1)
postgres_port='' etcd_leader='' nginx_port=''

# PostgreSQL refuses to run as root.
as_postgres=(env -C /)
((EUID)) || as_postgres+=(setpriv --reuid nobody --regid "$(id -g nobody)" --clear-groups)

sql() { psql -XAtq -v ON_ERROR_STOP=1 -h 127.0.0.1 -p "$postgres_port" -U bench postgres -c "$1"; }

has_standbys() { [[ $(sql "select count(*) from pg_stat_replication where sync_state = 'quorum'") == "$1" ]]; }

start_postgres() {
    start "postgres$1" QUIT "${as_postgres[@]}" postgres -D "$work/data/postgres/$1" -p "$2"
    servers+=("${pid_of[postgres$1]}")
}

# A primary and this many standbys, of which any one must have a commit on disk. Its cache is
# as large as Linkraft's.
postgres_up() {
    needs initdb postgres pgbench psql
    stop_all
    system=PostgreSQL servers=()
    local folder=$work/data/postgres n port
    mkdir "$folder"
    ((EUID)) || chown nobody "$folder"
    # Other users of the machine can reach the port.
    PGPASSWORD=$(secret) && export PGPASSWORD
    (umask 077 && "${as_postgres[@]}" tee "$folder/password" <<<"$PGPASSWORD" >/dev/null)
    "${as_postgres[@]}" initdb -N -U bench -A md5 --pwfile "$folder/password" --locale C \
        -D "$folder/0" >>"$work/postgres0.log"
    cat >>"$folder/0/postgresql.conf" <<END
listen_addresses = '127.0.0.1'
unix_socket_directories = ''
max_connections = 300
shared_buffers = 512MB
max_wal_size = 4GB
END
    (($1 == 0)) || echo "synchronous_standby_names = 'ANY 1 (*)'" >>"$folder/0/postgresql.conf"
    free_ports postgres_port
    start_postgres 0 "$postgres_port"
    wait_until "PostgreSQL is ready" sql 'select 1'
    for ((n = 1; n <= $1; n++)); do
        "${as_postgres[@]}" pg_basebackup -N -R -c fast -h 127.0.0.1 -p "$postgres_port" -U bench \
            -D "$folder/$n"
        free_ports port
        start_postgres $n "$port"
    done
    wait_until "the standbys follow" has_standbys "$1"
    sql 'create table links (code text primary key, url text not null, created_at timestamptz default now())'
}

# postgres_load SCRIPT CONNECTIONS SECONDS [FLAG...]: the rate is that of the rows that were stored.
postgres_load() {
    local before output
    before=$(sql 'select count(*) from links')
    rm -f "$work"/data/latency.*
    output=$(pgbench -n -M prepared -h 127.0.0.1 -p "$postgres_port" -U bench -f "$parts/$1" \
        -c "$2" -j $(($2 > 1 ? 2 : 1)) -T "$3" --log-prefix "$work/data/latency" -l "${@:4}" postgres) ||
        return
    cat "$work"/data/latency.* | cut -d ' ' -f 3 | sort -n | awk \
        -v rows=$(($(sql 'select count(*) from links') - before)) \
        -v tps="$(awk '$1 == "tps" { print $3 }' <<<"$output")" '
        function at(share) { return micros[int((NR - 1) * share) + 1] / 1000 }
        { micros[NR] = $1 }
        END {
            printf "{\"done\": %d, \"failed\": 0, \"rate\": %f, \"p50\": %f, \"p99\": %f, \"p999\": %f}\n",
                rows, tps * rows / NR, at(0.5), at(0.99), at(0.999)
        }'
}

find_etcd_leader() {
    local port
    for port; do
        etcd_leader=http://127.0.0.1:$port
        curl -fs --noproxy '*' "$etcd_leader/metrics" | grep -x 'etcd_server_is_leader 1' && return
    done
    return 1
}

# Three members. Calls go straight to the leader, which spares etcd the hop that Linkraft's
# routers make.
etcd_up() {
    needs etcd
    stop_all
    system=etcd servers=()
    local n clients=() members=() all=''
    free_ports 'clients['{1,2,3}']' 'members['{1,2,3}']'
    for n in 1 2 3; do all+=${all:+,}m$n=http://127.0.0.1:${members[n]}; done
    for n in 1 2 3; do
        start "etcd$n" KILL etcd --name "m$n" --data-dir "$work/data/etcd$n" --initial-cluster "$all" \
            --{listen,advertise}-client-urls="http://127.0.0.1:${clients[n]}" \
            --{listen,initial-advertise}-peer-urls="http://127.0.0.1:${members[n]}" \
            --quota-backend-bytes $((8 << 30)) --logger zap --log-level error
        servers+=("${pid_of[etcd$n]}")
    done
    wait_until "etcd has a leader" find_etcd_leader "${clients[@]}"
}

etcd_load() { "$load" etcd --url "$etcd_leader" "$@"; }

# nginx_up LINKS: one process on the servers' core, with a static map of that file and no log.
nginx_up() {
    needs nginx
    local folder=$work/data/nginx
    mkdir -p "$folder"
    free_ports nginx_port
    sed 's|^|/|; s|$|;|' "$1" >"$folder/map"
    cat >"$folder/nginx.conf" <<END
daemon off;
master_process off;
pid nginx.pid;
events { worker_connections 4096; }
http {
    access_log off;
    keepalive_requests 1000000000;
    $(printf '%s_temp_path temp; ' client_body proxy fastcgi uwsgi scgi)
    map_hash_max_size $((4 * $(wc -l <"$1") + 20000));
    map_hash_bucket_size 128;
    map \$uri \$destination { include map; }
    server {
        listen 127.0.0.1:$nginx_port;
        if (\$destination) { return 302 \$destination; }
        return 404;
    }
}
END
    start nginx KILL "${on_server_core[@]}" nginx -e stderr -p "$folder" -c nginx.conf
    system=nginx servers=("${pid_of[nginx]}")
    wait_until "nginx is ready" curl -s --noproxy '*' "http://127.0.0.1:$nginx_port/"
}
