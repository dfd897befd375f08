groups:
  - name: greenline
    rules:
      - record: model:greenline_cache_hit:ratio_rate10m
        expr: |
          sum by (instance, provider, model) (rate(greenline_tokens_total{kind="cache_read"}[10m]))
            / (sum by (instance, provider, model) (rate(greenline_tokens_total{kind!="output"}[10m])) > 0)

      - alert: GreenlineCacheHitRateFell
        expr: model:greenline_cache_hit:ratio_rate10m < 0.7 * max_over_time(model:greenline_cache_hit:ratio_rate10m[2h])
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.model }} now reads only {{ $value | humanizePercentage }} of its input from the cache"
          description: "`greenline report` gives the cause of each miss."

      - alert: GreenlineCapNear
        expr: greenline_cap_used_ratio >= 0.8
        labels:
          severity: warning
        annotations:
          summary: "A batch has used {{ $value | humanizePercentage }} of its cap in {{ $labels.unit }}"
          description: "At the cap it pauses, and goes on when it is run with a higher one."

      - alert: GreenlineNothingLanding
        expr: increase(greenline_landed_features_total[5m]) == 0 and on (instance) greenline_running_batches > 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "A batch is running, and nothing has landed for over 30 minutes"
          description: "`greenline status` shows what each feature is doing."

      - alert: GreenlineThrottled
        expr: |
          sum by (instance, provider, model) (rate(greenline_call_errors_total{fault=~"throttled|overloaded"}[5m]))
            / sum by (instance, provider, model) (rate(greenline_calls_total[5m])) > 0.2
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.provider }} refuses {{ $value | humanizePercentage }} of the calls to {{ $labels.model }}"
          description: "No work is lost, but the batch is slow. Raise the rate limit, or give the role a fallback."

      # `greenline run` exits when it pauses, so this looks back.
      - alert: GreenlinePaused
        expr: last_over_time(greenline_paused_batches[15m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "A batch is paused: {{ $labels.cause }}"
          description: "`greenline status` gives the reason, and the way to go on."
