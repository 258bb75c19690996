# Each alert has an entry in docs/runbook.md. Only "critical" is meant to page.
# Surveys are idle by day and send in bursts, so rules judge heartbeats and shares, never the rate of spectra alone.
# The chart narrows each job selector to its release. Elsewhere, give the three scrape jobs these names.
groups:
  - name: novelty-broker
    rules:
      - alert: NoveltyBrokerDown
        # An average, so that a crash loop does not count as a recovery.
        expr: |
          max by (namespace, job) (avg_over_time(up{job="novelty-broker-serve"}[5m])) < 0.5
          or absent_over_time(up{job="novelty-broker-serve"}[5m])
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No instance of serve stays up. Spectra wait in Kafka.

      - alert: NoveltyBrokerStalled
        # An idle instance still commits a heartbeat every 10 s. One that is not ready has handed its partitions on.
        expr: |
          time() - max by (namespace, job) (novelty_broker_last_commit_timestamp_seconds{job="novelty-broker-serve"}) > 120
          or time() - min by (namespace, job) (
            novelty_broker_last_commit_timestamp_seconds{job="novelty-broker-serve"}
            and novelty_broker_ready{job="novelty-broker-serve"} == 1
          ) > 120
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: serve is running but commits nothing, not even heartbeats.

      - alert: NoveltyBrokerLagging
        expr: |
          sum by (namespace, job) (novelty_broker_lag_messages{job="novelty-broker-serve"}) > 100
          > 300 * sum by (namespace, job) (rate(novelty_broker_inputs_total{job="novelty-broker-serve"}[5m]))
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: '{{ $value | printf "%.0f" }} spectra wait, which is over five minutes of work.'

      - alert: NoveltyBrokerSpectraExpired
        # This happens as an instance starts, often before its first scrape, where increase() cannot see it.
        expr: |
          sum by (namespace, job) (
            increase(novelty_broker_kafka_errors_total{job="novelty-broker-serve",kind=~"data_expired|topic_recreated"}[1h]) > 0
            or novelty_broker_kafka_errors_total{job="novelty-broker-serve",kind=~"data_expired|topic_recreated"} > 0
            unless last_over_time(novelty_broker_kafka_errors_total{job="novelty-broker-serve",kind=~"data_expired|topic_recreated"}[1d] offset 1h)
          )
        labels: {severity: critical}
        annotations:
          summary: Kafka deleted spectra that may not have been scored.

      - alert: NoveltyBrokerAlertStorm
        # The constant keeps a handful of spectra from making a storm. A population is named if it alone is the cause.
        expr: |
          sum by (namespace, job) (increase(novelty_broker_alerts_total{job="novelty-broker-serve"}[1h]))
          > 50 + 5 * sum by (namespace, job) (increase(novelty_broker_expected_alerts_total{job="novelty-broker-serve"}[1h]))
          or on (namespace, job)
          sum by (namespace, job, population) (increase(novelty_broker_named_alerts_total{job="novelty-broker-serve"}[1h]))
          > 50 + 5 * sum by (namespace, job, population) (increase(novelty_broker_population_expected_alerts_total{job="novelty-broker-serve"}[1h]))
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: '{{ $value | printf "%.0f" }} alerts in an hour{{ with $labels.population }} for {{ . }}{{ end }}, over five times as many as ordinary spectra would raise.'

      - alert: NoveltyBrokerSilent
        expr: |
          sum by (namespace, job) (increase(novelty_broker_expected_alerts_total{job="novelty-broker-serve"}[12h])) > 30
          > 10 * sum by (namespace, job) (increase(novelty_broker_alerts_total{job="novelty-broker-serve"}[12h]))
          or on (namespace, job)
          sum by (namespace, job, population) (increase(novelty_broker_population_expected_alerts_total{job="novelty-broker-serve"}[12h])) > 30
          > 10 * sum by (namespace, job, population) (increase(novelty_broker_named_alerts_total{job="novelty-broker-serve"}[12h]))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: '{{ $value | printf "%.0f" }} alerts were expected in 12 hours{{ with $labels.population }} for {{ . }}{{ end }}, and under a tenth of them came.'

      - alert: NoveltyBrokerWrongRedshifts
        expr: |
          sum by (namespace, job, population) (increase(novelty_broker_named_alerts_total{job="novelty-broker-serve",looks_like="wrong_redshift"}[1h]))
          > 50 + 0.02 * sum by (namespace, job, population) (increase(novelty_broker_population_inputs_total{job="novelty-broker-serve"}[1h]))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: '{{ $value | printf "%.0f" }} spectra of {{ $labels.population }} had a wrong redshift in an hour, with no warning from the pipeline.'

      - alert: NoveltyBrokerNoSpectra
        expr: sum by (namespace, job) (increase(novelty_broker_inputs_total{job="novelty-broker-serve"}[1h])) == 0
        for: 3d
        labels: {severity: warning}
        annotations:
          summary: No spectrum has arrived for three days.

      - alert: NoveltyBrokerManyRejections
        expr: |
          sum by (namespace, job) (increase(novelty_broker_inputs_total{job="novelty-broker-serve",verdict="rejected"}[1h])) > 50
          > 0.25 * sum by (namespace, job) (increase(novelty_broker_inputs_total{job="novelty-broker-serve"}[1h]))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: '{{ $value | printf "%.0f" }} inputs were rejected in an hour, over a quarter of all.'

      - alert: NoveltyBrokerManyUnjudged
        # Blank sky and faint targets are a normal part of a night, but not most of it.
        expr: |
          sum by (namespace, job) (increase(novelty_broker_unjudged_total{job="novelty-broker-serve"}[1h])) > 50
          > 0.5 * sum by (namespace, job) (increase(novelty_broker_inputs_total{job="novelty-broker-serve"}[1h]))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: '{{ $value | printf "%.0f" }} inputs could not be judged in an hour, over half of all. None of them could alert.'

      - alert: NoveltyBrokerManyUnfamiliar
        # watch sets these spectra aside, so a survey that moves beyond the model's redshifts shows here and not as drift.
        expr: |
          sum by (namespace, job) (increase(novelty_broker_artefacts_total{job="novelty-broker-serve",flag="forgiving"}[1h])) > 50
          > 0.25 * sum by (namespace, job) (increase(novelty_broker_inputs_total{job="novelty-broker-serve"}[1h]))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: '{{ $value | printf "%.0f" }} inputs were judged forgivingly in an hour, over a quarter of all. The model has no population for them.'

      - alert: NoveltyBrokerTopicMissing
        expr: max by (namespace, job, role) (novelty_broker_topic_missing{job=~"novelty-broker-(serve|watch|track)"}) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The broker runs without its {{ $labels.role }} topic.

      - alert: NoveltyBrokerModelLoadFailed
        expr: max by (namespace, job) (novelty_broker_model_stale{job=~"novelty-broker-(serve|watch|track)"}) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The registry's current model cannot be loaded. An older one is in use, and a restart would fail.

      - alert: NoveltyBrokerDrift
        # The gauge keeps its value while nothing arrives, so one odd exposure at dawn must not count as hours of drift.
        expr: |
          max by (namespace, job, population, quantity) (novelty_broker_population_drift_ratio{job="novelty-broker-watch"}) > 0.3
          and on (namespace, job) increase(novelty_broker_watched_records_total{job="novelty-broker-watch",outcome="counted"}[1h]) > 0
        for: 3h
        labels: {severity: warning}
        annotations:
          summary: For three hours, spectra of {{ $labels.population }} have differed from the training set in {{ $labels.quantity }}.

      - alert: NoveltyBrokerWatchDown
        expr: |
          time() - max by (namespace, job) (novelty_broker_last_commit_timestamp_seconds{job="novelty-broker-watch"}) > 120
          or max by (namespace, job) (avg_over_time(up{job="novelty-broker-watch"}[5m])) < 0.5
          or absent_over_time(up{job="novelty-broker-watch"}[5m])
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: watch is dead or stalled. Emerging groups and instrument faults go unreported until it is back.

      - alert: NoveltyBrokerWatchBlind
        expr: |
          sum by (namespace, job) (increase(novelty_broker_watched_records_total{job="novelty-broker-watch",outcome=~"no_reference|unreadable"}[1h])) > 50
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: 'watch could not judge {{ $value | printf "%.0f" }} score records in an hour.'

      - alert: NoveltyBrokerWatchMissedScores
        # As for spectra, this often happens before the first scrape.
        expr: |
          sum by (namespace, job) (
            increase(novelty_broker_kafka_errors_total{job="novelty-broker-watch",kind=~"data_expired|topic_recreated"}[1h]) > 0
            or novelty_broker_kafka_errors_total{job="novelty-broker-watch",kind=~"data_expired|topic_recreated"} > 0
            unless last_over_time(novelty_broker_kafka_errors_total{job="novelty-broker-watch",kind=~"data_expired|topic_recreated"}[1d] offset 1h)
          )
        labels: {severity: warning}
        annotations:
          summary: Kafka deleted score records that watch may not have read.

      - alert: NoveltyBrokerTrackDown
        expr: |
          time() - max by (namespace, job) (novelty_broker_last_commit_timestamp_seconds{job="novelty-broker-track"}) > 120
          or max by (namespace, job) (avg_over_time(up{job="novelty-broker-track"}[5m])) < 0.5
          or absent_over_time(up{job="novelty-broker-track"}[5m])
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: track is dead or stalled. Changes between epochs go unreported until it is back.

      - alert: NoveltyBrokerTrackLagging
        expr: |
          sum by (namespace, job) (novelty_broker_lag_messages{job="novelty-broker-track"}) > 100
          > 900 * sum by (namespace, job) (rate(novelty_broker_tracked_epochs_total{job="novelty-broker-track"}[5m]))
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: '{{ $value | printf "%.0f" }} epochs wait for track, which is over 15 minutes of work.'

      - alert: NoveltyBrokerTrackStorm
        expr: |
          sum by (namespace, job) (increase(novelty_broker_alerts_total{job="novelty-broker-track"}[1h]))
          > 50 + 5 * sum by (namespace, job) (increase(novelty_broker_expected_changes_total{job="novelty-broker-track"}[1h]))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: '{{ $value | printf "%.0f" }} changed alerts in an hour, over five times as many as ordinary repeats would raise.'

      - alert: NoveltyBrokerTrackBlind
        expr: |
          sum by (namespace, job) (increase(novelty_broker_tracked_epochs_total{job="novelty-broker-track",outcome="unreadable"}[1h])) > 50
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: 'track could not read {{ $value | printf "%.0f" }} epochs in an hour.'
