groups:
  - name: weir
    rules:
      - alert: WeirUnreachable
        expr: up{job="weir"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer, so its pipelines are probably not running"

      - alert: WeirPipelineFailed
        expr: weir_up == 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.pipeline }} has failed; its log and /health have the cause"

      - alert: WeirServiceDown
        expr: weir_sink_down == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.pipeline }} is waiting for {{ $labels.service }}"

      - alert: WeirCheckpointsStalled
        expr: weir_checkpoint_age_seconds > 120
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.pipeline }} has saved and delivered nothing for two minutes"

      # An old clock alone is no fault: it stands still when no events come.
      - alert: WeirFallingBehind
        expr: time() - weir_clock_seconds > 120 and on (pipeline) sum by (pipeline) (weir_partition_lag) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pipeline }} has unread records, and its results are over two minutes late"

      - alert: WeirDeadLetters
        expr: >
          sum by (pipeline) (rate(weir_records_total{outcome=~"late|rejected"}[5m]))
          / sum by (pipeline) (rate(weir_records_read_total[5m])) > 0.01
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Over 1% of the records of {{ $labels.pipeline }} are late or rejected; see dead_letters"

      - alert: WeirLostResults
        expr: increase(weir_lost_results_total[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pipeline }} could not compute or write some results; see dead_letters"
