groups:
  - name: gangpack
    rules:
      - alert: GangpackHasNoLeader
        expr: (sum(gangpack_leader) or vector(0)) < 1
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "No replica leads, so nothing is scheduled."}
      - alert: GangpackIsNotPlanning
        expr: sum(gangpack_leader) > 0 and sum(rate(gangpack_cycle_seconds_count[5m])) == 0
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "The leader runs no cycles. Its /readyz says what it waits for."}
      - alert: GangpackApiErrors
        expr: sum by (method, code) (rate(gangpack_api_errors_total{code!~"404|409"}[10m])) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.method }} calls to the API server fail with {{ $labels.code }}."}
      - alert: GangpackBindingsRefused
        expr: sum(rate(gangpack_bindings_total{result="refused"}[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "The API server keeps refusing bindings."}
      - alert: GangpackGpusHeldIdle
        expr: sum by (cause) (gangpack_held_idle_gpus) > 0
        for: 30m
        labels: {severity: warning}
        annotations: {summary: "{{ $value }} GPUs are held by gangs that are {{ $labels.cause }}."}
      - alert: GangpackUnreadableObjects
        expr: sum(gangpack_unreadable_objects) > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "Some objects are set aside. The log names them."}
