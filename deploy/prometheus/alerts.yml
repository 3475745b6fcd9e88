groups:
  - name: weir
    rules:
      - alert: WeirUnreachable
        expr: up{job="weir"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer, so its pipelines have stopped or lack a standby"

      - alert: WeirPipelineFailed
        expr: weir_up == 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.pipeline }} has failed; its log and /health have the cause"

      # Give each installation a job of its own, or its pipelines are counted with the other's.
      - alert: WeirNoLeader
        expr: sum by (job, pipeline) (weir_leader) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.pipeline }} has only standbys, and none takes over"

      - alert: WeirSeveralLeaders
        expr: sum by (job, pipeline) (weir_leader) > 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.pipeline }} has {{ $value }} leaders; check that all have the same --state-dir"

      - alert: WeirRebuilding
        expr: weir_rebuilding == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pipeline }} is rebuilding state from Kafka; weir status says how far it has come"

      - alert: WeirResultsIncomplete
        expr: weir_incomplete_until_seconds
        labels: {severity: warning}
        annotations:
          summary: "Some results of {{ $labels.pipeline }} are withheld or incomplete until {{ $value | humanizeTimestamp }}"

      - alert: WeirServiceDown
        expr: weir_sink_down == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.pipeline }} is waiting for {{ $labels.service }}"

      - alert: WeirSinkBehind
        expr: weir_sink_backlog_rows > 0 and weir_sink_backlog_age_seconds > 120
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} rows of {{ $labels.pipeline }} wait for {{ $labels.sink }}, the oldest for over two minutes"

      - alert: WeirOutboxFilling
        expr: weir_outbox_bytes / weir_outbox_limit_bytes > 0.75
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The outbox of {{ $labels.pipeline }} is {{ $value | humanizePercentage }} full; once it is, every sink waits"

      - alert: WeirSinkRestored
        expr: increase(weir_sink_restores_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Redis lost its data, and {{ $labels.pipeline }} has written {{ $labels.sink }} again"

      - alert: WeirCheckpointsStalled
        expr: weir_checkpoint_age_seconds > 120 unless weir_rebuilding == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.pipeline }} has gone two minutes without a checkpoint that every sink received"

      # An old clock alone is no fault: it stands still when no events come.
      - alert: WeirFallingBehind
        expr: >
          time() - weir_clock_seconds > 120 and on (pipeline) sum by (pipeline) (weir_partition_lag) > 0
          unless weir_rebuilding == 1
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
