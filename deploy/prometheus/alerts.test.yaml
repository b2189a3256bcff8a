# promtool test rules deploy/prometheus/alerts.test.yaml
# Samples are a minute apart, and an instance is named after what happens to it.
rule_files: [alerts.yaml]
evaluation_interval: 1m

tests:
  - name: stalled
    interval: 1m
    input_series:
      - {series: 'dist_textgraph_last_progress_timestamp_seconds{instance="stuck"}', values: 0x30}
      - {series: 'dist_textgraph_last_progress_timestamp_seconds{instance="moving"}', values: 0+60x30}
      - {series: 'dist_textgraph_last_progress_timestamp_seconds{instance="paused"}', values: 0x11 720+60x18}
      - {series: 'dist_textgraph_last_progress_timestamp_seconds{instance="ended"}', values: 0x30}
      - {series: 'dist_textgraph_state{instance="stuck", state="running"}', values: 1x30}
      - {series: 'dist_textgraph_state{instance="moving", state="running"}', values: 1x30}
      - {series: 'dist_textgraph_state{instance="paused", state="running"}', values: 1x30}
      - {series: 'dist_textgraph_state{instance="ended", state="running"}', values: 0x30}
      - {series: 'dist_textgraph_state{instance="ended", state="finished"}', values: 1x30}
    alert_rule_test:
      - {alertname: TextGraphStalled, eval_time: 11m}
      - alertname: TextGraphStalled
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: stuck, severity: critical}
            exp_annotations: {summary: stuck has finished no work for 20m 0s}

  - name: a loss that is not finite, scraped once between two evaluations
    interval: 15s
    input_series:
      - {series: 'dist_textgraph_loss{instance="nan", split="train"}', values: 2x4 NaN stale}
      - {series: 'dist_textgraph_loss{instance="nan", split="val"}', values: 2x4 NaN stale}
      - {series: 'dist_textgraph_loss{instance="infinite", split="train"}', values: 2x5 stale}
      - {series: 'dist_textgraph_loss{instance="infinite", split="val"}', values: 2x4 Inf stale}
      - {series: 'dist_textgraph_loss{instance="large", split="train"}', values: 1e30x80}
      - {series: 'dist_textgraph_loss{instance="solved", split="train"}', values: 0x80}
    alert_rule_test:
      - {alertname: TextGraphLossNotFinite, eval_time: 1m}
      - alertname: TextGraphLossNotFinite
        eval_time: 2m
        exp_alerts:
          - exp_labels: {instance: nan, severity: critical}
            exp_annotations: {summary: The loss of nan is not finite; try a lower train.learning_rate}
          - exp_labels: {instance: infinite, severity: critical}
            exp_annotations: {summary: The loss of infinite is not finite; try a lower train.learning_rate}
      - {alertname: TextGraphLossNotFinite, eval_time: 20m}

  - name: straggler
    interval: 1m
    input_series:
      - {series: 'dist_textgraph_worker_time_seconds_total{instance="two", worker="0", phase="compute"}', values: 0+25x30}
      - {series: 'dist_textgraph_worker_time_seconds_total{instance="two", worker="0", phase="synchronisation"}', values: 0+35x30}
      - {series: 'dist_textgraph_worker_time_seconds_total{instance="two", worker="1", phase="compute"}', values: 0+50x30}
      - {series: 'dist_textgraph_worker_time_seconds_total{instance="three", worker="0", phase="compute"}', values: 0+45x30}
      - {series: 'dist_textgraph_worker_time_seconds_total{instance="three", worker="1", phase="compute"}', values: 0+10x30}
      - {series: 'dist_textgraph_worker_time_seconds_total{instance="three", worker="2", phase="compute"}', values: 0+20x30}
      - {series: 'dist_textgraph_worker_time_seconds_total{instance="even", worker="0", phase="compute"}', values: 0+58x30}
      - {series: 'dist_textgraph_worker_time_seconds_total{instance="even", worker="1", phase="compute"}', values: 0+45x30}
      - {series: 'dist_textgraph_worker_time_seconds_total{instance="waiting", worker="0", phase="compute"}', values: 5x30}
      - {series: 'dist_textgraph_worker_time_seconds_total{instance="waiting", worker="1", phase="compute"}', values: 1x30}
      - {series: 'dist_textgraph_worker_time_seconds_total{instance="alone", worker="0", phase="compute"}', values: 0+60x30}
      - {series: 'dist_textgraph_state{instance="two", state="running"}', values: 1x30}
      - {series: 'dist_textgraph_state{instance="three", state="running"}', values: 1x30}
      - {series: 'dist_textgraph_state{instance="even", state="running"}', values: 1x30}
      - {series: 'dist_textgraph_state{instance="waiting", state="running"}', values: 1x30}
      - {series: 'dist_textgraph_state{instance="alone", state="running"}', values: 1x30}
    alert_rule_test:
      - {alertname: TextGraphStraggler, eval_time: 10m}
      - alertname: TextGraphStraggler
        eval_time: 25m
        exp_alerts:
          - exp_labels: {instance: two, worker: "1", phase: compute, severity: warning}
            exp_annotations: {summary: Worker 1 of two computes for 2.0 times as long as the others}
          - exp_labels: {instance: three, worker: "0", phase: compute, severity: warning}
            exp_annotations: {summary: Worker 0 of three computes for 3.0 times as long as the others}

  - name: stale bank
    interval: 1m
    input_series:
      - {series: 'dist_textgraph_bank_age_seconds{instance="stale", model="degraph"}', values: 0+60x40}
      - {series: 'dist_textgraph_epoch_duration_seconds{instance="stale"}', values: 240x40}
      - {series: 'dist_textgraph_state{instance="stale", state="running"}', values: 1x40}
      # The first bank, overlapped: it serves for four times the length of the warm-up's epochs.
      - {series: 'dist_textgraph_bank_age_seconds{instance="warmed-up", model="degraph"}', values: 0+60x40}
      - {series: 'dist_textgraph_epoch_duration_seconds{instance="warmed-up"}', values: 600x40}
      - {series: 'dist_textgraph_state{instance="warmed-up", state="running"}', values: 1x40}
      - {series: 'dist_textgraph_bank_age_seconds{instance="first-epoch", model="degraph"}', values: 0+60x40}
      - {series: 'dist_textgraph_epoch_duration_seconds{instance="first-epoch"}', values: 0x40}
      - {series: 'dist_textgraph_state{instance="first-epoch", state="running"}', values: 1x40}
      - {series: 'dist_textgraph_bank_age_seconds{instance="short-last-epoch", model="degraph"}', values: 0+60x40}
      - {series: 'dist_textgraph_epoch_duration_seconds{instance="short-last-epoch"}', values: 900 10x39}
      - {series: 'dist_textgraph_state{instance="short-last-epoch", state="running"}', values: 1x40}
      - {series: 'dist_textgraph_bank_age_seconds{instance="quick-epochs", model="degraph"}', values: 0x30 60+60x9}
      - {series: 'dist_textgraph_epoch_duration_seconds{instance="quick-epochs"}', values: 2x40}
      - {series: 'dist_textgraph_state{instance="quick-epochs", state="running"}', values: 1x40}
      - {series: 'dist_textgraph_bank_age_seconds{instance="ended", model="degraph"}', values: 0+60x40}
      - {series: 'dist_textgraph_epoch_duration_seconds{instance="ended"}', values: 240x40}
      - {series: 'dist_textgraph_state{instance="ended", state="running"}', values: 0x40}
    alert_rule_test:
      - {alertname: TextGraphBankStale, eval_time: 20m}
      - alertname: TextGraphBankStale
        eval_time: 40m
        exp_alerts:
          - exp_labels: {instance: stale, model: degraph, severity: warning}
            exp_annotations: {summary: The bank of stale has been in use for as long as 10 epochs}

  - name: restart loop
    interval: 1m
    input_series:
      - {series: 'dist_textgraph_restarts_total{instance="looping", role="trainers"}', values: 0x4 1x4 2x4 3x45}
      - {series: 'dist_textgraph_restarts_total{instance="looping", role="pool actor"}', values: 0x60}
      - {series: 'dist_textgraph_restarts_total{instance="one-lost-host", role="pool actor"}', values: 0x4 8x55}
      - {series: 'dist_textgraph_restarts_total{instance="now-and-then", role="trainers"}', values: 0 1x19 2x19 3x19}
    alert_rule_test:
      - {alertname: TextGraphRestartLoop, eval_time: 14m}
      - alertname: TextGraphRestartLoop
        eval_time: 15m
        exp_alerts:
          - exp_labels: {instance: looping, role: trainers, severity: warning}
            exp_annotations: {summary: looping has restarted its trainers 3 times in 30 minutes}
      - {alertname: TextGraphRestartLoop, eval_time: 45m}

  - name: failing checkpoints
    interval: 1m
    input_series:
      - {series: 'dist_textgraph_checkpoints_total{instance="full", outcome="saved"}', values: 0+1x10 10x19}
      - {series: 'dist_textgraph_checkpoints_total{instance="full", outcome="failed"}', values: 0x10 1+1x19}
      - {series: 'dist_textgraph_checkpoints_total{instance="failed-once", outcome="saved"}', values: 0 0+1x29}
      - {series: 'dist_textgraph_checkpoints_total{instance="failed-once", outcome="failed"}', values: 0 1x29}
      - {series: 'dist_textgraph_checkpoints_total{instance="building", outcome="saved"}', values: 0x30}
      - {series: 'dist_textgraph_checkpoints_total{instance="building", outcome="failed"}', values: 0x30}
    alert_rule_test:
      - {alertname: TextGraphCheckpointsFailing, eval_time: 7m}
      - alertname: TextGraphCheckpointsFailing
        eval_time: 25m
        exp_alerts:
          - exp_labels: {instance: full, severity: warning}
            exp_annotations: {summary: full cannot save checkpoints; check its storage}
