# Each fault sets in after the first check. Run: promtool test rules alerts.test.yaml
rule_files: [alerts.yaml]
evaluation_interval: 30s
tests:
  - interval: 1m
    input_series:
      - { series: 'up{job="throng",instance="a"}', values: 1x4 0x20 }
    promql_expr_test:
      - { eval_time: 4m, expr: 'count(ALERTS)', exp_samples: [] }
      - eval_time: 23m
        expr: 'count(ALERTS{alertname="ThrongDown",alertstate="firing"})'
        exp_samples: [{ value: 1 }]
  - interval: 1m
    input_series:
      - { series: 'throng_healthy{job="throng",instance="a"}', values: 1x4 0x20 }
    promql_expr_test:
      - { eval_time: 4m, expr: 'count(ALERTS)', exp_samples: [] }
      - eval_time: 23m
        expr: 'count(ALERTS{alertname="ThrongUnhealthy",alertstate="firing"})'
        exp_samples: [{ value: 1 }]
  - interval: 1m
    input_series:
      - { series: 'throng_store_healthy{job="throng",instance="a"}', values: 1x4 0x20 }
    promql_expr_test:
      - { eval_time: 4m, expr: 'count(ALERTS)', exp_samples: [] }
      - eval_time: 23m
        expr: 'count(ALERTS{alertname="ThrongCannotSave",alertstate="firing"})'
        exp_samples: [{ value: 1 }]
  - interval: 1m
    input_series:
      - { series: 'throng_ticks_skipped_total{job="throng",instance="a"}', values: 0+1x4 4+120x20 }
    promql_expr_test:
      - { eval_time: 4m, expr: 'count(ALERTS)', exp_samples: [] }
      - eval_time: 23m
        expr: 'count(ALERTS{alertname="ThrongSkippingTicks",alertstate="firing"})'
        exp_samples: [{ value: 1 }]
  - interval: 1m
    input_series:
      - { series: 'throng_tick_seconds_bucket{job="throng",instance="a",le="0.016"}', values: 0+1200x4 4800+600x20 }
      - { series: 'throng_tick_seconds_bucket{job="throng",instance="a",le="0.05"}', values: 0+1200x25 }
      - { series: 'throng_tick_seconds_bucket{job="throng",instance="a",le="+Inf"}', values: 0+1200x25 }
    promql_expr_test:
      - { eval_time: 4m, expr: 'count(ALERTS)', exp_samples: [] }
      - eval_time: 23m
        expr: 'count(ALERTS{alertname="ThrongSlowTicks",alertstate="firing"})'
        exp_samples: [{ value: 1 }]
  - interval: 1m
    input_series:
      - { series: 'throng_players{job="throng",instance="a"}', values: 200x20 20x5 }
    promql_expr_test:
      - { eval_time: 4m, expr: 'count(ALERTS)', exp_samples: [] }
      - eval_time: 23m
        expr: 'count(ALERTS{alertname="ThrongPlayersLost",alertstate="firing"})'
        exp_samples: [{ value: 1 }]
  - interval: 1m
    input_series:
      - { series: 'throng_transport_drops_total{job="throng",instance="a",reason="refused"}', values: 0+10x4 40+600x20 }
      - { series: 'throng_transport_drops_total{job="throng",instance="a",reason="malformed"}', values: 0+6000x25 }
    promql_expr_test:
      - { eval_time: 4m, expr: 'count(ALERTS)', exp_samples: [] }
      - eval_time: 23m
        expr: 'count(ALERTS{alertname="ThrongRefusingConnections",alertstate="firing"})'
        exp_samples: [{ value: 1 }]
  - interval: 1m
    input_series:
      - { series: 'throng_game_faults_total{job="throng",instance="a"}', values: 0x14 1x10 }
    promql_expr_test:
      - { eval_time: 4m, expr: 'count(ALERTS)', exp_samples: [] }
      - eval_time: 23m
        expr: 'count(ALERTS{alertname="ThrongGameFaults",alertstate="firing"})'
        exp_samples: [{ value: 1 }]
  - interval: 1m
    input_series:
      - { series: 'throng_certificate_expiry_timestamp_seconds{job="throng",instance="a",name="a.example"}', values: 605040x25 }
      - { series: 'throng_certificate_expiry_timestamp_seconds{job="throng",instance="a",name="b.example"}', values: 9000000x25 }
    promql_expr_test:
      - { eval_time: 4m, expr: 'count(ALERTS)', exp_samples: [] }
      - eval_time: 23m
        expr: 'count(ALERTS{alertname="ThrongCertificateExpiring",alertstate="firing"})'
        exp_samples: [{ value: 1 }]
  - interval: 1m
    input_series:
      - { series: 'throng_etcd_healthy{job="throng",instance="a"}', values: 1x4 0x20 }
    promql_expr_test:
      - { eval_time: 4m, expr: 'count(ALERTS)', exp_samples: [] }
      - eval_time: 23m
        expr: 'count(ALERTS{alertname="ThrongEtcdUnreachable",alertstate="firing"})'
        exp_samples: [{ value: 1 }]
  - interval: 1m
    input_series:
      - { series: 'throng_controller{job="throng",instance="a"}', values: 1x4 0x20 }
    promql_expr_test:
      - { eval_time: 4m, expr: 'count(ALERTS)', exp_samples: [] }
      - eval_time: 23m
        expr: 'count(ALERTS{alertname="ThrongNoController",alertstate="firing"})'
        exp_samples: [{ value: 1 }]
  - interval: 1m
    input_series:
      - { series: 'throng_unsecured_seconds{job="throng",instance="a"}', values: 0.1x4 5x20 }
    promql_expr_test:
      - { eval_time: 4m, expr: 'count(ALERTS)', exp_samples: [] }
      - eval_time: 23m
        expr: 'count(ALERTS{alertname="ThrongReplicaBehind",alertstate="firing"})'
        exp_samples: [{ value: 1 }]
  - interval: 1m
    input_series:
      - { series: 'throng_inheritances_total{job="throng",instance="a"}', values: 0x2 1x5 2x5 3x10 }
    promql_expr_test:
      - { eval_time: 4m, expr: 'count(ALERTS)', exp_samples: [] }
      - eval_time: 23m
        expr: 'count(ALERTS{alertname="ThrongFailovers",alertstate="firing"})'
        exp_samples: [{ value: 1 }]
  - interval: 1m
    input_series:
      - { series: 'throng_nodes_wanted{job="throng",instance="a"}', values: 3x4 5x20 }
      - { series: 'throng_nodes{job="throng",instance="a"}', values: 3x25 }
    promql_expr_test:
      - { eval_time: 4m, expr: 'count(ALERTS)', exp_samples: [] }
      - eval_time: 23m
        expr: 'count(ALERTS{alertname="ThrongNeedsNodes",alertstate="firing"})'
        exp_samples: [{ value: 1 }]
  - interval: 1m
    input_series:
      - { series: 'throng_barred_hosts_total{job="throng",instance="a"}', values: 0x4 1+1x20 }
    promql_expr_test:
      - { eval_time: 4m, expr: 'count(ALERTS)', exp_samples: [] }
      - eval_time: 23m
        expr: 'count(ALERTS{alertname="ThrongHostsLying",alertstate="firing"})'
        exp_samples: [{ value: 1 }]
