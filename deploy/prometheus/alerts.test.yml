# For `promtool test rules`. Each case lists every alert that fires, so it also shows which do not.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a leader and its standby, with one moment of two leaders and one of none
    interval: 1m
    input_series:
      - {series: 'weir_leader{job="weir", instance="a", pipeline="p"}', values: 1 1 1 0 0 1 1 1}
      - {series: 'weir_leader{job="weir", instance="b", pipeline="p"}', values: 0 0 1 1 0 0 0 0}
      - {series: 'weir_leader{job="other", instance="c", pipeline="p"}', values: 1x7}
      - {series: 'weir_rebuilding{instance="a", pipeline="p"}', values: 0x7}
      - {series: 'weir_sink_backlog_rows{instance="a", pipeline="p", sink="s"}', values: 900x7}
      - {series: 'weir_sink_backlog_age_seconds{instance="a", pipeline="p", sink="s"}', values: 1x7}
      - {series: 'weir_outbox_bytes{instance="a", pipeline="p"}', values: 10x7}
      - {series: 'weir_outbox_limit_bytes{instance="a", pipeline="p"}', values: 100x7}
      - {series: 'weir_sink_restores_total{instance="a", pipeline="p", sink="s"}', values: 3x7}
    promql_expr_test:
      - expr: max_over_time(ALERTS{alertstate="firing"}[10m])
        eval_time: 7m
        exp_samples: []

  - name: no leader, and two
    interval: 1m
    input_series:
      - {series: 'weir_leader{instance="a", pipeline="none"}', values: 0x7}
      - {series: 'weir_leader{instance="b", pipeline="none"}', values: 0x7}
      - {series: 'weir_leader{instance="a", pipeline="two"}', values: 1x7}
      - {series: 'weir_leader{instance="b", pipeline="two"}', values: 1x7}
    promql_expr_test:
      - expr: &firing count by (alertname, pipeline, sink, service) (ALERTS{alertstate="firing"})
        eval_time: 7m
        exp_samples:
          - {labels: '{alertname="WeirNoLeader", pipeline="none"}', value: 1}
          - {labels: '{alertname="WeirSeveralLeaders", pipeline="two"}', value: 1}

  - name: a rebuild is not a stall
    interval: 1m
    input_series:
      - {series: 'weir_rebuilding{pipeline="rebuilding"}', values: 1x10}
      - {series: 'weir_checkpoint_age_seconds{pipeline="rebuilding"}', values: 0+60x10}
      - {series: 'weir_clock_seconds{pipeline="rebuilding"}', values: 0x10}
      - {series: 'weir_partition_lag{pipeline="rebuilding", partition="0"}', values: 5x10}
      - {series: 'weir_rebuilding{pipeline="stalled"}', values: 0x10}
      - {series: 'weir_checkpoint_age_seconds{pipeline="stalled"}', values: 0+60x10}
      - {series: 'weir_clock_seconds{pipeline="stalled"}', values: 0x10}
      - {series: 'weir_partition_lag{pipeline="stalled", partition="0"}', values: 5x10}
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="WeirRebuilding", pipeline="rebuilding"}', value: 1}
          - {labels: '{alertname="WeirCheckpointsStalled", pipeline="stalled"}', value: 1}
          - {labels: '{alertname="WeirFallingBehind", pipeline="stalled"}', value: 1}

  - name: results are incomplete for as long as the metric is there
    interval: 1m
    input_series:
      - {series: 'weir_incomplete_until_seconds{pipeline="p"}', values: 86400 86400 stale}
    alert_rule_test:
      - alertname: WeirResultsIncomplete
        eval_time: 1m
        exp_alerts:
          - exp_labels: {pipeline: p, severity: warning}
            exp_annotations:
              summary: Some results of p are withheld or incomplete until 1970-01-02 00:00:00 +0000 UTC
      - {alertname: WeirResultsIncomplete, eval_time: 3m, exp_alerts: []}

  - name: one sink is down, and another was emptied
    interval: 1m
    input_series:
      - {series: 'weir_sink_down{pipeline="p", service="history"}', values: 1x8}
      - {series: 'weir_sink_backlog_rows{pipeline="p", sink="history"}', values: 0+100x8}
      - {series: 'weir_sink_backlog_age_seconds{pipeline="p", sink="history"}', values: 0+60x8}
      - {series: 'weir_sink_backlog_rows{pipeline="p", sink="latest"}', values: 5x8}
      - {series: 'weir_sink_backlog_age_seconds{pipeline="p", sink="latest"}', values: 1x8}
      - {series: 'weir_sink_restores_total{pipeline="p", sink="latest"}', values: 0x3 1x4}
      - {series: 'weir_outbox_bytes{pipeline="p"}', values: 0+12x8}
      - {series: 'weir_outbox_limit_bytes{pipeline="p"}', values: 100x8}
    promql_expr_test:
      - expr: *firing
        eval_time: 8m
        exp_samples:
          - {labels: '{alertname="WeirServiceDown", pipeline="p", service="history"}', value: 1}
          - {labels: '{alertname="WeirSinkBehind", pipeline="p", sink="history"}', value: 1}
          - {labels: '{alertname="WeirOutboxFilling", pipeline="p"}', value: 1}
          - {labels: '{alertname="WeirSinkRestored", pipeline="p", sink="latest"}', value: 1}
