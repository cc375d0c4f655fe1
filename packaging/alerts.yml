# Alert rules for Prometheus; see docs/metrics.md. The thresholds are a start: set your own.
groups:
  - name: phpbpf
    rules:
      - alert: PhpErrors
        expr: |
          sum by (instance, pool, route) (increase(phpbpf_request_errors_total[5m])) >= 5
          and
          sum by (instance, pool, route) (rate(phpbpf_request_errors_total[5m]))
            / sum by (instance, pool, route) (rate(phpbpf_request_duration_seconds_count[5m])) > 0.05
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: 'On {{ $labels.instance }}, over 5% of the requests to {{ or $labels.route "PHP" }} fail.'

      - alert: PhpSlowRequests
        expr: |
          histogram_quantile(0.95, sum by (instance, pool, route, le) (rate(phpbpf_request_duration_seconds_bucket[5m]))) > 1
          and
          sum by (instance, pool, route) (increase(phpbpf_request_duration_seconds_count[5m])) >= 20
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: 'On {{ $labels.instance }}, over 5% of the requests to {{ or $labels.route "PHP" }} take over a second.'

      - alert: PhpNoFreeWorker
        expr: rate(phpbpf_pool_full_seconds_total[5m]) > 0.25
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: 'On {{ $labels.instance }}, {{ or $labels.pool "a pool" }} has no free worker for over a quarter of the time.'
