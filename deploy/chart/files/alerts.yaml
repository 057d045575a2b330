# A Prometheus rule file. It expects the labels job="stowage" and node on the agents' targets.
groups:
  - name: stowage
    rules:
      - alert: StowageNotScraped
        expr: absent(up{job="stowage"})
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Prometheus knows of no Stowage agent.
          description: No other Stowage alert can fire. Check the DaemonSet, and that Prometheus selects the PodMonitor.
      - alert: StowageAgentDown
        expr: up{job="stowage"} == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A Stowage agent does not answer.
          description: New pods on {{ $labels.node }} get no exclusive CPUs. Read the log of the agent's pod there.
      - alert: StowageNotReady
        expr: stowage_ready == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A Stowage agent cannot do all that its settings ask.
          description: The condition StowageReady of {{ $labels.node }} has the cause.
      - alert: StowageFeatureFailing
        expr: stowage_feature_failing == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A feature is switched on and does not work.
          description: Run `stowage doctor` on {{ $labels.node }} to see why {{ $labels.feature }} fails.
      - alert: StowageDutyCrashing
        expr: increase(stowage_duty_failures_total[30m]) > 2
        labels: {severity: warning}
        annotations:
          summary: A duty keeps failing and starting again.
          description: The agent's log on {{ $labels.node }} has the errors of {{ $labels.duty }}.
      - alert: StowageHooksSlow
        expr: histogram_quantile(0.99, rate(stowage_hook_duration_seconds_bucket[15m])) > 1
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: Runtime hooks come near the runtime's limit of 2 s.
          description: "{{ $labels.hook }} is slow on {{ $labels.node }}. Check whether systemd or the reserved CPUs are overloaded."
      - alert: StowageContainersUnplaced
        expr: stowage_unplaced_containers > 0 and on (instance) stowage_mode{mode="enforce"} == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Containers do not get the CPUs or memory that they ask for.
          description: "{{ $value }} on {{ $labels.node }} have {{ $labels.reason }}. `stowage explain` gives the numbers."
      - alert: StowageExclusiveCPUsLost
        expr: increase(stowage_placement_events_total{reason="ExclusiveCPUsLost"}[30m]) > 0 and on (instance) stowage_mode{mode="enforce"} == 1
        labels: {severity: warning}
        annotations:
          summary: A running container lost its exclusive CPUs.
          description: The Events with the reason ExclusiveCPUsLost name the pods on {{ $labels.node }}.
      - alert: StowageDriftUnrepaired
        expr: stowage_drifted_files > 0 and on (instance) stowage_mode{mode="enforce"} == 1
        for: 30m
        labels: {severity: info}
        annotations:
          summary: Cgroups differ from what was granted.
          description: "`stowage status` on {{ $labels.node }} lists the files."
      - alert: StowageGrantsDisturbed
        expr: rate(stowage_grant_involuntary_switches_total[10m]) / ignoring (set) (stowage_cpus{set="exclusive"} > 0) > 100
        for: 30m
        labels: {severity: info}
        annotations:
          summary: Threads on exclusive CPUs keep losing them.
          description: Run `stowage noise` on {{ $labels.node }}. It names the intruders; without any, a pod has more busy threads than CPUs.
      - alert: StowagePullsWaiting
        expr: stowage_gate_longest_wait_seconds > 600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Image pulls wait for over 10 minutes.
          description: "`stowage status` on {{ $labels.node }} shows the queue. Check the registry, or raise maxParallelImagePulls."
      - alert: StowageStatusStale
        expr: stowage_status_stale == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A Stowage agent cannot publish its node's status.
          description: Writes to {{ $labels.resource }} fail on {{ $labels.node }}. The agent's log has the API server's answer.
