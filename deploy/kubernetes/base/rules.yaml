# The spec is deploy/prometheus/alerts.yaml, indented. A test keeps the two equal.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: dist-textgraph
spec:
  # Each expression is a value that a healthy job also has, followed by a line with its threshold.
  # A training job is one `instance`. See docs/monitoring.md.
  groups:
    - name: dist-textgraph
      rules:
        - alert: TextGraphStalled
          # Longer than the 10 minutes for which a job waits for storage or for a host.
          expr: |
            (
              time() - dist_textgraph_last_progress_timestamp_seconds
              and on (job, instance) dist_textgraph_state{state="running"} == 1
            )
            > 900
          for: 1m
          labels:
            severity: critical
          annotations:
            summary: "{{ $labels.instance }} has finished no work for {{ $value | humanizeDuration }}"

        - alert: TextGraphLossNotFinite
          # NaN * 0 and Inf * 0 are NaN. The job exits after one scrape of such a loss, perhaps
          # between two evaluations, so this looks back and has no `for`.
          expr: |
            sum without (split) (last_over_time(dist_textgraph_loss[15m])) * 0
            != 0
          labels:
            severity: critical
          annotations:
            summary: "The loss of {{ $labels.instance }} is not finite; try a lower train.learning_rate"

        - alert: TextGraphStraggler
          # A worker's compute time divided by the mean of the other workers, which wait for it.
          expr: |
            (
              rate(dist_textgraph_worker_time_seconds_total{phase="compute"}[10m])
              / (
                (
                  sum without (worker) (rate(dist_textgraph_worker_time_seconds_total{phase="compute"}[10m]))
                  - ignoring (worker) group_right ()
                  rate(dist_textgraph_worker_time_seconds_total{phase="compute"}[10m])
                )
                / ignoring (worker) group_left ()
                (count without (worker) (dist_textgraph_worker_time_seconds_total{phase="compute"}) - 1)
              )
              and on (job, instance) dist_textgraph_state{state="running"} == 1
            )
            > 1.5
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: >-
              Worker {{ $labels.worker }} of {{ $labels.instance }} computes for
              {{ $value | printf "%.1f" }} times as long as the others

        - alert: TextGraphBankStale
          # The bank's age in epochs. The first bank may be used for two joint epochs when only the
          # warm-up's shorter ones have been timed, hence the margin. An epoch counts as 2 minutes
          # at least, and there is no value before the first epoch ends.
          expr: |
            (
              dist_textgraph_bank_age_seconds
              / on (job, instance) group_left ()
              clamp_min(max_over_time(dist_textgraph_epoch_duration_seconds[6h]) > 0, 120)
              and on (job, instance) dist_textgraph_state{state="running"} == 1
            )
            > 5
          for: 5m
          labels:
            severity: warning
          annotations:
            summary: >-
              The bank of {{ $labels.instance }} has been in use for as long as
              {{ $value | printf "%.0f" }} epochs

        - alert: TextGraphRestartLoop
          # Changes rather than the increase: one lost host restarts all of its actors at once.
          expr: |
            changes(dist_textgraph_restarts_total[30m])
            >= 3
          labels:
            severity: warning
          annotations:
            summary: >-
              {{ $labels.instance }} has restarted its {{ $labels.role }}
              {{ $value }} times in 30 minutes

        - alert: TextGraphCheckpointsFailing
          # The fraction of attempts that failed.
          expr: |
            sum without (outcome) (increase(dist_textgraph_checkpoints_total{outcome="failed"}[15m]))
            / sum without (outcome) (increase(dist_textgraph_checkpoints_total[15m]))
            > 0.5
          for: 5m
          labels:
            severity: warning
          annotations:
            summary: "{{ $labels.instance }} cannot save checkpoints; check its storage"
