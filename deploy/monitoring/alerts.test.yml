# promtool test rules alerts.test.yml
rule_files:
  - alerts.yml
evaluation_interval: 1m

tests:
  - name: a hit rate that falls fires, and one that stays high, stays low or goes idle does not
    interval: 1m
    input_series:
      - series: greenline_tokens_total{instance="a", provider="p", model="falls", kind="cache_read"}
        values: 0+900x30 27200+200x40
      - series: greenline_tokens_total{instance="a", provider="p", model="falls", kind="fresh"}
        values: 0+100x30 3800+800x40
      - series: greenline_tokens_total{instance="a", provider="p", model="falls", kind="output"}
        values: 0+5000x71
      - series: greenline_tokens_total{instance="a", provider="p", model="low", kind="cache_read"}
        values: 0+100x71
      - series: greenline_tokens_total{instance="a", provider="p", model="low", kind="fresh"}
        values: 0+900x71
      - series: greenline_tokens_total{instance="a", provider="p", model="idle", kind="cache_read"}
        values: 0+900x30 27000x40
      - series: greenline_tokens_total{instance="a", provider="p", model="idle", kind="fresh"}
        values: 0+100x30 3000x40
    alert_rule_test:
      - { eval_time: 30m, alertname: GreenlineCacheHitRateFell }
      - eval_time: 60m
        alertname: GreenlineCacheHitRateFell
        exp_alerts:
          - exp_labels: { instance: a, provider: p, model: falls, severity: warning }
            exp_annotations:
              summary: falls now reads only 20% of its input from the cache
              description: "`greenline report` gives the cause of each miss."

  - name: a cap fires from 80%
    interval: 1m
    input_series:
      - series: greenline_cap_used_ratio{instance="a", unit="dollars"}
        values: 0.5 0.79 0.85
    alert_rule_test:
      - { eval_time: 1m, alertname: GreenlineCapNear }
      - eval_time: 2m
        alertname: GreenlineCapNear
        exp_alerts:
          - exp_labels: { instance: a, unit: dollars, severity: warning }
            exp_annotations:
              summary: A batch has used 85% of its cap in dollars
              description: At the cap it pauses, and goes on when it is run with a higher one.

  - name: a running batch with no landing fires, and a slow one or an idle service does not
    interval: 1m
    input_series:
      - { series: 'greenline_landed_features_total{instance="stuck"}', values: 3x60 }
      - { series: 'greenline_running_batches{instance="stuck"}', values: 1x60 }
      - { series: 'greenline_landed_features_total{instance="slow"}', values: 0x20 1x20 2x20 }
      - { series: 'greenline_running_batches{instance="slow"}', values: 1x60 }
      - { series: 'greenline_landed_features_total{instance="idle"}', values: 3x60 }
      - { series: 'greenline_running_batches{instance="idle"}', values: 0x60 }
    alert_rule_test:
      - { eval_time: 25m, alertname: GreenlineNothingLanding }
      - eval_time: 60m
        alertname: GreenlineNothingLanding
        exp_alerts:
          - exp_labels: { instance: stuck, severity: warning }
            exp_annotations:
              summary: A batch is running, and nothing has landed for over 30 minutes
              description: "`greenline status` shows what each feature is doing."

  - name: many refusals fire, and a few refusals or other errors do not
    interval: 1m
    input_series:
      - { series: 'greenline_calls_total{instance="a", provider="p", model="busy"}', values: 0+10x20 }
      - { series: 'greenline_call_errors_total{instance="a", provider="p", model="busy", fault="throttled"}', values: 0+4x20 }
      - { series: 'greenline_calls_total{instance="a", provider="p", model="fine"}', values: 0+10x20 }
      - { series: 'greenline_call_errors_total{instance="a", provider="p", model="fine", fault="throttled"}', values: 0+1x20 }
      - { series: 'greenline_call_errors_total{instance="a", provider="p", model="fine", fault="context"}', values: 0+5x20 }
    alert_rule_test:
      - { eval_time: 3m, alertname: GreenlineThrottled }
      - eval_time: 15m
        alertname: GreenlineThrottled
        exp_alerts:
          - exp_labels: { instance: a, provider: p, model: busy, severity: warning }
            exp_annotations:
              summary: p refuses 40% of the calls to busy
              description: No work is lost, but the batch is slow. Raise the rate limit, or give the role a fallback.

  - name: a pause fires after its run has exited, until the batch goes on
    interval: 1m
    input_series:
      - series: greenline_paused_batches{instance="a", cause="quota"}
        values: 0 1 stale _x7 0
    alert_rule_test:
      - eval_time: 8m
        alertname: GreenlinePaused
        exp_alerts:
          - exp_labels: { instance: a, cause: quota, severity: warning }
            exp_annotations:
              summary: "A batch is paused: quota"
              description: "`greenline status` gives the reason, and the way to go on."
      - { eval_time: 11m, alertname: GreenlinePaused }
