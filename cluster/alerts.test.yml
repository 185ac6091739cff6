# Each alert stays quiet in ordinary running, and fires on its fault. A sample is one minute.

rule_files: [alerts.yml]

tests:
  - name: a restart and its failover raise nothing
    interval: 1m
    input_series:
      - { series: 'up{job="linkraft", instance="a"}', values: 1x5 0 0 1x60 }
      - { series: 'up{job="linkraft", instance="b"}', values: 1x68 }
      - { series: 'linkraft_groups_without_leader{job="linkraft", instance="b"}', values: 0x5 3 0x60 }
      - { series: 'linkraft_nodes_unreachable{job="linkraft", instance="b"}', values: 0x5 1 1 0x60 }
      - { series: 'linkraft_raft_elections_total{job="linkraft", instance="b"}', values: 3x5 12x60 }
      - { series: 'linkraft_raft_lag_entries{job="linkraft", instance="a", group="1"}', values: 2x7 9000 2x60 }
      - { series: 'linkraft_http_requests_total{job="linkraft", route="create", status="201"}', values: 0+1000x60 }
      - { series: 'linkraft_http_requests_total{job="linkraft", route="create", status="422"}', values: 0+500x60 }
      - { series: 'linkraft_http_requests_total{job="linkraft", route="create", status="503"}', values: 0x5 400x60 }
      - { series: 'linkraft_log_fsync_seconds_bucket{instance="a", le="0.01"}', values: 0+999x60 }
      - { series: 'linkraft_log_fsync_seconds_bucket{instance="a", le="0.5"}', values: 0+1000x60 }
      - { series: 'linkraft_log_fsync_seconds_bucket{instance="a", le="+Inf"}', values: 0+1000x60 }
      - { series: 'linkraft_clicks_dropped_total{instance="a"}', values: 0x60 }
      - { series: 'linkraft_code_space_used{job="linkraft", domain="default"}', values: 0.79x60 }
      - { series: 'linkraft_disk_low{instance="a"}', values: 0x5 1 1 0x60 }
      - { series: 'linkraft_disk_full{instance="a"}', values: 0x60 }
    promql_expr_test:
      - { expr: 'count_over_time(ALERTS{alertstate="firing"}[1h])', eval_time: 1h, exp_samples: [] }

  - name: two of three hosts are lost
    interval: 1m
    input_series:
      - { series: 'up{job="linkraft", instance="a"}', values: 1x20 }
      - { series: 'up{job="linkraft", instance="b"}', values: 0x20 }
      - { series: 'linkraft_groups_without_leader{job="linkraft", instance="a"}', values: 9x20 }
      - { series: 'linkraft_nodes_unreachable{job="linkraft", instance="a"}', values: 2x20 }
      - { series: 'linkraft_http_requests_total{job="linkraft", route="redirect", status="302"}', values: 0+90x20 }
      - { series: 'linkraft_http_requests_total{job="linkraft", route="redirect", status="503"}', values: 0+10x20 }
      - { series: 'linkraft_clicks_dropped_total{instance="a"}', values: 0+5x20 }
    alert_rule_test:
      - alertname: LinkraftProcessDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, job: linkraft, instance: b }
            exp_annotations: { summary: "b cannot be scraped" }
      - alertname: LinkraftNoLeader
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: critical, job: linkraft }
            exp_annotations: { summary: "9 groups have no leader, so their writes fail" }
      - alertname: LinkraftNodeUnreachable
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, job: linkraft }
            exp_annotations: { summary: "Nodes that their peers cannot reach: 2" }
      - alertname: LinkraftRequestsFailing
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: critical, job: linkraft, route: redirect }
            exp_annotations: { summary: "10% of redirect requests fail" }
      - alertname: LinkraftClicksDropped
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations: { summary: "a redirected visitors whose clicks it could not count" }

  - name: every host is lost
    interval: 1m
    input_series:
      - { series: 'up{job="linkraft", instance="a"}', values: 0x5 }
    alert_rule_test:
      - alertname: LinkraftAllDown
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations: { summary: "No Linkraft process can be scraped" }

  - name: one host's disk is slow
    interval: 1m
    input_series:
      - { series: 'linkraft_log_fsync_seconds_bucket{instance="a", le="0.1"}', values: 0+90x40 }
      - { series: 'linkraft_log_fsync_seconds_bucket{instance="a", le="0.5"}', values: 0+100x40 }
      - { series: 'linkraft_log_fsync_seconds_bucket{instance="a", le="+Inf"}', values: 0+100x40 }
      - { series: 'linkraft_raft_lag_entries{job="linkraft", instance="a", group="1"}', values: 5000x40 }
      - { series: 'linkraft_raft_elections_total{job="linkraft", instance="b"}', values: 0+2x40 }
    alert_rule_test:
      - alertname: LinkraftSlowDisk
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations: { summary: "Over 1% of fsyncs on a take more than 100 ms" }
      - alertname: LinkraftReplicaBehind
        eval_time: 16m
        exp_alerts:
          - exp_labels: { severity: warning, job: linkraft, instance: a }
            exp_annotations: { summary: "a reports a replica 5000 entries behind" }
      - alertname: LinkraftLeadersUnstable
        eval_time: 40m
        exp_alerts:
          - exp_labels: { severity: warning, job: linkraft }
            exp_annotations: { summary: "Elections have gone on for half an hour" }

  - name: one disk fills up, and another takes a short import
    interval: 1m
    input_series:
      - { series: 'linkraft_disk_free_bytes{instance="a"}', values: 3000-10x300 }
      - { series: 'linkraft_disk_reserve_bytes{instance="a"}', values: 200x300 }
      - { series: 'linkraft_disk_low{instance="a"}', values: 0x240 1x60 }
      - { series: 'linkraft_disk_full{instance="a"}', values: 0x280 1x20 }
      - { series: 'linkraft_disk_free_bytes{instance="b"}', values: 3000-50x20 2000x280 }
      - { series: 'linkraft_disk_reserve_bytes{instance="b"}', values: 200x300 }
    alert_rule_test:
      - alertname: LinkraftDiskFilling
        eval_time: 125m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations: { summary: "At this rate, the disk of a is full within a day" }
      - alertname: LinkraftDiskLow
        eval_time: 250m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations: { summary: "The disk of a is nearly full" }
      - { alertname: LinkraftDiskFull, eval_time: 280m, exp_alerts: [] }
      - alertname: LinkraftDiskFull
        eval_time: 283m
        exp_alerts:
          - exp_labels: { severity: critical, instance: a }
            exp_annotations: { summary: "The disk of a has only its reserve left" }

  - name: a split ends every half hour, until one is stuck
    interval: 1m
    input_series:
      - { series: 'linkraft_shards{job="linkraft", instance="a"}', values: 2x29 3x29 4x29 5x120 }
      - { series: 'linkraft_shards_splitting{job="linkraft", instance="a"}', values: 1x210 }
    alert_rule_test:
      - { alertname: LinkraftSplitStuck, eval_time: 140m, exp_alerts: [] }
      - alertname: LinkraftSplitStuck
        eval_time: 165m
        exp_alerts:
          - exp_labels: { severity: warning, job: linkraft }
            exp_annotations: { summary: "No split has ended for an hour, though a shard is to be split" }

  - name: a domain fills up
    interval: 1m
    input_series:
      - { series: 'linkraft_code_space_used{job="linkraft", instance="a", domain="go.example"}', values: "0.85" }
      - { series: 'linkraft_code_space_used{job="linkraft", instance="b", domain="go.example"}', values: "0.85" }
    alert_rule_test:
      - alertname: LinkraftCodeSpaceFilling
        eval_time: 0m
        exp_alerts:
          - exp_labels: { severity: warning, job: linkraft, domain: go.example }
            exp_annotations: { summary: "go.example has used 85% of its codes" }
