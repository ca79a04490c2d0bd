# Prometheus rules for the metrics in telemetry.md. Adjust the thresholds to your traffic.
groups:
  - name: lastgood
    rules:
      - alert: LastgoodServingFallbacks
        expr: |
          sum by (job, lastgood_method) (rate(lastgood_calls_total{lastgood_origin="fallback", lastgood_reason!="reversed"}[5m]))
            / sum by (job, lastgood_method) (rate(lastgood_calls_total[5m])) > 0.05
        for: 5m
        annotations:
          summary: "The backend of {{ $labels.lastgood_method }} is failing or slow, and callers get stored answers"

      - alert: LastgoodCallsUnanswered
        expr: |
          sum by (job, lastgood_method) (rate(lastgood_calls_total{lastgood_origin="none", lastgood_reason!="canceled"}[5m]))
            / sum by (job, lastgood_method) (rate(lastgood_calls_total[5m])) > 0.01
        for: 2m
        annotations:
          summary: "The backend of {{ $labels.lastgood_method }} is failing, with nothing stored to serve"

      # Shedding comes and goes while the backend is at its limit, so look at the share of the time.
      - alert: LastgoodShedding
        expr: max by (job, lastgood_method) (avg_over_time(lastgood_shedding[5m])) > 0.5
        for: 2m
        annotations:
          summary: "The backend of {{ $labels.lastgood_method }} is behind, so calls with a stored answer are shed"

      # The backend's own alerts may be silent, since it answers 200 or 404.
      - alert: LastgoodOutageInDisguise
        expr: |
          sum by (job, lastgood_method, lastgood_reason) (
            rate(lastgood_calls_total{lastgood_reason=~"false_success|false_not_found"}[2m])) > 0
        for: 3m
        annotations:
          summary: "Something answers in place of the backend of {{ $labels.lastgood_method }}: {{ $labels.lastgood_reason }}"

      - alert: LastgoodAnswersOld
        expr: |
          histogram_quantile(0.95, sum by (job, lastgood_method, le) (rate(lastgood_fallback_age_seconds_bucket[10m]))) > 86400
        for: 10m
        annotations:
          summary: "{{ $labels.lastgood_method }} serves answers that are over a day old"

      - alert: LastgoodBreakerNotClosed
        expr: min by (job, lastgood_method) (lastgood_breaker_state{lastgood_breaker_state="closed"}) == 0
        for: 15m
        annotations:
          summary: "The circuit of {{ $labels.lastgood_method }} is open, or was left in a mode set by hand"

      # The rest fire while the backend is healthy: the next outage would not be covered.
      - alert: LastgoodNotReady
        expr: |
          sum by (job, lastgood_method) (lastgood_readiness_ratio * lastgood_readiness_calls)
            / sum by (job, lastgood_method) (lastgood_readiness_calls) < 0.5
        for: 1h
        annotations:
          summary: "Most calls of {{ $labels.lastgood_method }} have nothing to fall back on"

      - alert: LastgoodUnprotected
        expr: |
          sum by (job, lastgood_method) (rate(lastgood_passed_through_total[15m])) > 0
            unless sum by (job, lastgood_method) (rate(lastgood_calls_total[15m])) > 0
        for: 1h
        annotations:
          summary: "Every request of {{ $labels.lastgood_method }} passes through, so none has a fallback"

      - alert: LastgoodStoreFailing
        expr: sum by (job) (rate(lastgood_store_duration_seconds_count{error_type!=""}[5m])) > 0
        for: 10m
        annotations:
          summary: "Operations on the store are failing"

      # A reason's series begins at its first skip, which increase() alone would miss.
      - alert: LastgoodWritesSkipped
        expr: |
          increase(lastgood_writes_total{lastgood_result="skipped"}[15m]) > 0
            or (lastgood_writes_total{lastgood_result="skipped"} unless lastgood_writes_total offset 15m)
        annotations:
          summary: "Answers of {{ $labels.lastgood_method }} are not being saved: {{ $labels.lastgood_reason }}"
