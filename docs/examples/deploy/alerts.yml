# Prometheus alerting rules. Every replica reports the whole fleet, so fleet
# metrics are combined with max, and only a replica's own with sum.
groups:
- name: epoq
  rules:
  - alert: EpoqIsDown
    expr: absent(epoq_git_snapshot_age_seconds) # with several installations, add the job of each
    for: 2m
    labels: {severity: critical}
    annotations:
      summary: No replica of Epoq answers. Tenants cannot change instances, and every other alert here is silent.

  - alert: EpoqCannotReadGit
    expr: epoq_git_snapshot_age_seconds > 60 # add git.poll_interval, if you have raised that
    for: 2m
    labels: {severity: critical}
    annotations:
      summary: "{{ $labels.instance }} cannot read the {{ $labels.repository }} repository, and refuses changes. Its log says why."

  - alert: EpoqIsFailingRequests
    expr: sum(rate(epoq_http_requests_total{status=~"5.."}[10m])) / sum(rate(epoq_http_requests_total[10m])) > 0.05
    for: 10m
    labels: {severity: critical}
    annotations:
      summary: More than 5% of requests get a 5xx.

  - alert: EpoqGitIsSlow
    expr: histogram_quantile(0.9, sum by (le, repository) (rate(epoq_git_duration_seconds_bucket{exchange="push"}[15m]))) > 2.5
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: "Pushes to {{ $labels.repository }} are slow. Past 5 s the pipeline can start no task."

  - alert: EpoqServiceFileIsBroken
    expr: max(epoq_service_file_problems) > 0
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: A service file is not in force. Run epoq check before a replica restarts.

  - alert: EpoqCannotReadAnInstance
    expr: max(epoq_unreadable_instances) > 0
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: An instance's files cannot be read. Run epoq doctor.

  - alert: EpoqRepositoryMayHaveBeenRestored
    expr: max by (kind) (epoq_findings{kind=~"restore|superseded|no-templates|orphan"}) > 0
    for: 2m
    labels: {severity: critical}
    annotations:
      summary: "Git may not show what runs ({{ $labels.kind }}). Run epoq doctor."

  - alert: EpoqInstancesAreUnhealthy
    expr: max by (service) (epoq_instance_health{state="unhealthy"}) > 0
    for: 2m
    labels: {severity: critical}
    annotations:
      summary: "{{ $value }} instances of {{ $labels.service }} do not serve as they should. Run epoq instances --state ailing."

  - alert: EpoqInstancesWillFail
    expr: max by (kind) (epoq_findings{kind=~"disk|certificate"}) > 0
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: "On {{ $value }} instances a {{ $labels.kind }} is running out. Run epoq instances --state ailing."

  - alert: EpoqCannotSeeInstances
    expr: max(epoq_findings{kind="unseen"}) > 0
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: "The health of {{ $value }} instances has not been checked for three intervals. Run epoq doctor."

  - alert: EpoqNeedsAnOperator
    expr: max by (kind) (epoq_findings{kind=~"director|unknown-director|missing|drift|ignored|stopped|destructive|scope|platform"}) > 0
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: "{{ $value }} instances have a finding of the kind {{ $labels.kind }}. Run epoq doctor."

  - alert: EpoqBackupsAreFailing
    expr: max by (service, extension, state) (epoq_extension_instances{state=~"failed|overdue|unknown"}) > 0
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: "On {{ $value }} instances of {{ $labels.service }}, {{ $labels.extension }} is {{ $labels.state }}. Run epoq doctor."

  - alert: EpoqCannotKeepCloudFoundryInStep
    expr: max by (platform) (epoq_cloud_foundry_failing) > 0
    for: 20m
    labels: {severity: warning}
    annotations:
      summary: "The Cloud Controller of {{ $labels.platform }} may have an old catalog or old versions. Run epoq doctor, and read the broker's log."

  - alert: EpoqClockIsWrong
    expr: abs(epoq_clock_skew_seconds) > 120
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: "The clocks of {{ $labels.instance }} and the director differ."

  - alert: EpoqInstancesHaveFailed
    expr: max by (service, state) (sum without (version) (epoq_instances{state=~".* failed"})) > 0
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: "{{ $value }} instances of {{ $labels.service }} are in the state {{ $labels.state }}. Run epoq instances."

  - alert: EpoqRolloutHasStopped
    expr: max by (service) (epoq_rollout_state{state="stopped"}) == 1
    labels: {severity: warning}
    annotations:
      summary: "The rollout of {{ $labels.service }} has stopped on failures. Run epoq rollout status."
