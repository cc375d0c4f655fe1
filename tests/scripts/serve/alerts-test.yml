# For `promtool test rules`. Each route has 60 requests a minute, except /rare.
rule_files: [../../../packaging/alerts.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'phpbpf_request_duration_seconds_count{instance="web1",route="/pay"}', values: 0+60x20}
      - {series: 'phpbpf_request_errors_total{instance="web1",route="/pay"}', values: 0+6x20}
      - {series: 'phpbpf_request_duration_seconds_bucket{instance="web1",route="/pay",le="1"}', values: 0+59x20}
      - {series: 'phpbpf_request_duration_seconds_bucket{instance="web1",route="/pay",le="2.5"}', values: 0+60x20}
      - {series: 'phpbpf_request_duration_seconds_bucket{instance="web1",route="/pay",le="+Inf"}', values: 0+60x20}
      - {series: 'phpbpf_request_duration_seconds_count{instance="web1",route="/search"}', values: 0+60x20}
      - {series: 'phpbpf_request_errors_total{instance="web1",route="/search"}', values: 0+2x20}
      - {series: 'phpbpf_request_duration_seconds_bucket{instance="web1",route="/search",le="1"}', values: 0+50x20}
      - {series: 'phpbpf_request_duration_seconds_bucket{instance="web1",route="/search",le="2.5"}', values: 0+60x20}
      - {series: 'phpbpf_request_duration_seconds_bucket{instance="web1",route="/search",le="+Inf"}', values: 0+60x20}
      - {series: 'phpbpf_request_duration_seconds_count{instance="web1",route="/rare"}', values: 0+0.5x20}
      - {series: 'phpbpf_request_errors_total{instance="web1",route="/rare"}', values: 0+0.5x20}
      - {series: 'phpbpf_request_duration_seconds_bucket{instance="web1",route="/rare",le="2.5"}', values: 0+0x20}
      - {series: 'phpbpf_request_duration_seconds_bucket{instance="web1",route="/rare",le="+Inf"}', values: 0+0.5x20}
      - {series: 'phpbpf_pool_full_seconds_total{instance="web1",pool="www"}', values: 0+30x20}
      - {series: 'phpbpf_pool_full_seconds_total{instance="web1",pool="admin"}', values: 0+3x20}
    alert_rule_test:
      - eval_time: 15m
        alertname: PhpErrors
        exp_alerts:
          - exp_labels: {instance: web1, route: /pay, severity: critical}
            exp_annotations: {summary: 'On web1, over 5% of the requests to /pay fail.'}
      - eval_time: 15m
        alertname: PhpSlowRequests
        exp_alerts:
          - exp_labels: {instance: web1, route: /search, severity: warning}
            exp_annotations: {summary: 'On web1, over 5% of the requests to /search take over a second.'}
      - eval_time: 15m
        alertname: PhpNoFreeWorker
        exp_alerts:
          - exp_labels: {instance: web1, pool: www, severity: warning}
            exp_annotations: {summary: 'On web1, www has no free worker for over a quarter of the time.'}
