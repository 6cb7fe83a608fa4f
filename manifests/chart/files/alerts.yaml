# Prometheus alerting rules. docs/monitoring.md has a runbook entry for each.
groups:
  - name: clusterwarden
    rules:
      - alert: ClusterwardenNoLeader
        expr: absent(clusterwarden_leader == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of clusterwarden is leading, or none can be scraped.
      - alert: ClusterwardenWebhookDown
        expr: >-
          count(last_over_time(clusterwarden_reachable[1d]))
          unless on () clusterwarden_reachable
          and on () clusterwarden_leader == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The reconciler is running, but no replica of the webhook reports any more.
      - alert: ClusterwardenUnreachable
        expr: clusterwarden_reachable == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The API server does not reach the webhook, so writes fail or go unchecked.
      - alert: ClusterwardenNotEnforcing
        expr: clusterwarden_enforcing == 0 and clusterwarden_enforcement_expected == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The webhook did not deny a Secret that is known to be bad.
      - alert: ClusterwardenCertificateExpiring
        expr: min(clusterwarden_certificate_expiry_timestamp_seconds) - time() < 7 * 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The webhook's certificate has not been renewed, and has less than a week left.
      - alert: ClusterwardenFileRejected
        expr: min by (file) (clusterwarden_config_valid) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.file }} file is unusable, so the last good one is in force.
      - alert: ClusterwardenGuardrailNotReady
        expr: min by (guardrail) (clusterwarden_guardrail_ready) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Guardrail {{ $labels.guardrail }} is not in force. Its status says why.
      - alert: ClusterwardenIndexStale
        expr: max by (argocd) (clusterwarden_index_stale) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A replica cannot watch the cluster Secrets in {{ $labels.argocd }}.
      - alert: ClusterwardenWatchStale
        expr: max by (kind, argocd) (clusterwarden_watch_stale) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Changes to objects of kind {{ $labels.kind }} are not being seen.
      - alert: ClusterwardenClaimsFailing
        expr: sum(increase(clusterwarden_claim_failures_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Writes were admitted without a claim, so a duplicate may have been stored.
      - alert: ClusterwardenSlow
        expr: >-
          histogram_quantile(0.99,
          sum by (le) (rate(clusterwarden_admission_duration_seconds_bucket[10m]))) > 2
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Verdicts take over two seconds, and the API server waits for five.
      - alert: ClusterwardenStoredSecretInvalid
        expr: max by (argocd, rule) (clusterwarden_audit_findings{action="deny"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Cluster Secrets in {{ $labels.argocd }} break the rule {{ $labels.rule }}.
      - alert: ClusterwardenCredentialExpiring
        expr: >-
          max by (argocd, rule)
          (clusterwarden_audit_findings{rule=~"credential-expiring|credential-expired"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A cluster's credential in {{ $labels.argocd }} is near its end, or past it.
      - alert: ClusterwardenClusterUnreachable
        expr: max by (argocd, secret) (clusterwarden_cluster_connection_failing) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The cluster in {{ $labels.argocd }}/{{ $labels.secret }} fails its probe.
      - alert: ClusterwardenProbesLate
        expr: max by (argocd) (clusterwarden_cluster_connections_stale) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Clusters in {{ $labels.argocd }} are not probed on time, so their states may be out of date.
      - alert: ClusterwardenSourceUnreadable
        expr: max by (group, kind) (clusterwarden_source_kinds{state="Unreadable"}) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Sources of kind {{ $labels.kind }} in {{ $labels.group }} cannot be listed, so none is discovered.
      - alert: ClusterwardenRegistrationFailing
        expr: >-
          max by (reason) (clusterwarden_registrations{
          reason!~"Registered|Observed|Suspended|Paused|Ignored|Superseded|SourceNotReady|SourceDeleting|Awaiting.*"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: ClusterRegistrations are not ready, with the reason {{ $labels.reason }}.
      - alert: ClusterwardenTokenNotRevoked
        expr: sum(increase(clusterwarden_tokens_not_revoked_total[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: A token that clusterwarden minted could not be revoked; an Event NotRevoked names it.
      - alert: ClusterwardenRemovalHeld
        expr: max by (argocd, reason) (clusterwarden_removals_held) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A removal or change in {{ $labels.argocd }} waits for a person ({{ $labels.reason }}).
