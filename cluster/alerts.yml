# Prometheus alert rules, for a scrape job named linkraft. docs/operations.md has the job, and
# says what to do about each. Test them with: promtool test rules cluster/alerts.test.yml

groups:
  - name: linkraft
    rules:
      - alert: LinkraftProcessDown
        expr: up{job="linkraft"} == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped"

      - alert: LinkraftAllDown
        expr: absent(up{job="linkraft"} == 1)
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: No Linkraft process can be scraped

      - alert: LinkraftNoLeader
        expr: max by (job) (linkraft_groups_without_leader) > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $value }} groups have no leader, so their writes fail"

      - alert: LinkraftNodeUnreachable
        expr: max by (job) (linkraft_nodes_unreachable) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Nodes that their peers cannot reach: {{ $value }}"

      - alert: LinkraftRequestsFailing
        expr: >
          sum by (job, route) (rate(linkraft_http_requests_total{status=~"5.."}[5m]))
          / sum by (job, route) (rate(linkraft_http_requests_total[5m])) > 0.01
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: "{{ $value | humanizePercentage }} of {{ $labels.route }} requests fail"

      - alert: LinkraftReplicaBehind
        expr: max by (job, instance) (linkraft_raft_lag_entries) > 1000
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} reports a replica {{ $value }} entries behind"

      # A rolling restart moves leaders too, but does not go on for so long.
      - alert: LinkraftLeadersUnstable
        expr: sum by (job) (increase(linkraft_raft_elections_total[10m])) > 5
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: Elections have gone on for half an hour

      # A queue of splits can last longer than this, but then the number of shards keeps rising.
      - alert: LinkraftSplitStuck
        expr: >
          max by (job) (linkraft_shards_splitting) > 0
          unless max by (job) (changes(linkraft_shards[10m])) > 0
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: No split has ended for an hour, though a shard is to be split

      - alert: LinkraftSlowDisk
        expr: histogram_quantile(0.99, rate(linkraft_log_fsync_seconds_bucket[5m])) > 0.1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Over 1% of fsyncs on {{ $labels.instance }} take more than 100 ms"

      - alert: LinkraftDiskLow
        expr: linkraft_disk_low == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The disk of {{ $labels.instance }} is nearly full"

      # The wait outlasts an import or a move, which fills a disk quickly and then ends.
      - alert: LinkraftDiskFilling
        expr: predict_linear(linkraft_disk_free_bytes[1h], 24 * 3600) < linkraft_disk_reserve_bytes
        for: 2h
        labels: { severity: warning }
        annotations:
          summary: "At this rate, the disk of {{ $labels.instance }} is full within a day"

      - alert: LinkraftDiskFull
        expr: linkraft_disk_full == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "The disk of {{ $labels.instance }} has only its reserve left"

      - alert: LinkraftClicksDropped
        expr: increase(linkraft_clicks_dropped_total[10m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} redirected visitors whose clicks it could not count"

      - alert: LinkraftCodeSpaceFilling
        expr: max by (job, domain) (linkraft_code_space_used) >= 0.8
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.domain }} has used {{ $value | humanizePercentage }} of its codes"
