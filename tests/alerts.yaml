# For `promtool test rules`: a healthy installation raises no alert, and a sick one raises each.
rule_files: [../manifests/chart/files/alerts.yaml]
tests:
  - name: healthy, and being rolled out in audit mode
    interval: 1m
    input_series:
      - {series: 'clusterwarden_leader{pod="a"}', values: 1x30}
      - {series: 'clusterwarden_leader{pod="b"}', values: 0x30}
      - {series: clusterwarden_reachable, values: 1x30}
      - {series: clusterwarden_enforcing, values: 0x30}
      - {series: clusterwarden_enforcement_expected, values: 0x30}
      - {series: clusterwarden_certificate_expiry_timestamp_seconds, values: 864000x30}
      - {series: 'clusterwarden_config_valid{file="policy"}', values: 1x30}
      - {series: 'clusterwarden_guardrail_ready{guardrail="network"}', values: 1x30}
      - {series: 'clusterwarden_index_stale{argocd="argocd"}', values: 0x28 1 1}
      - {series: 'clusterwarden_cluster_connections_stale{argocd="argocd"}', values: 0x28 90 90}
      - {series: clusterwarden_claim_failures_total, values: 3x30}
      - {series: 'clusterwarden_admission_duration_seconds_bucket{le="0.1024"}', values: 0+5x30}
      - {series: 'clusterwarden_admission_duration_seconds_bucket{le="+Inf"}', values: 0+5x30}
      - {series: 'clusterwarden_audit_findings{rule="tls-insecure",action="warn"}', values: 1x30}
      - {series: 'clusterwarden_source_kinds{kind="Cluster",state="NotServed"}', values: 1x30}
      - {series: 'clusterwarden_registrations{reason="Registered"}', values: 9x30}
      - {series: 'clusterwarden_registrations{reason="SourceNotReady"}', values: 1x30}
      - {series: 'clusterwarden_registrations{reason="HubError"}', values: 0x30}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 30m, exp_samples: []}

  - name: everything wrong
    interval: 1m
    input_series:
      - {series: clusterwarden_leader, values: 0x30}
      - {series: clusterwarden_reachable, values: 0x30}
      - {series: clusterwarden_enforcing, values: 0x30}
      - {series: clusterwarden_enforcement_expected, values: 1x30}
      - {series: clusterwarden_certificate_expiry_timestamp_seconds, values: 86400x30}
      - {series: 'clusterwarden_config_valid{file="policy"}', values: 0x30}
      - {series: 'clusterwarden_guardrail_ready{guardrail="network"}', values: 0x30}
      - {series: 'clusterwarden_index_stale{argocd="argocd"}', values: 1x30}
      - {series: 'clusterwarden_watch_stale{kind="Guardrail"}', values: 1x30}
      - {series: clusterwarden_claim_failures_total, values: 0+1x30}
      - {series: clusterwarden_tokens_not_revoked_total, values: 0+1x30}
      - {series: 'clusterwarden_admission_duration_seconds_bucket{le="1.6384"}', values: 0x30}
      - {series: 'clusterwarden_admission_duration_seconds_bucket{le="6.5536"}', values: 0+5x30}
      - {series: 'clusterwarden_admission_duration_seconds_bucket{le="+Inf"}', values: 0+5x30}
      - {series: 'clusterwarden_audit_findings{rule="config-syntax",action="deny"}', values: 1x30}
      - {series: 'clusterwarden_audit_findings{rule="credential-expiring",action="warn"}', values: 1x30}
      - {series: 'clusterwarden_source_kinds{kind="Shoot",state="Unreadable"}', values: 1x30}
      - {series: 'clusterwarden_registrations{reason="PolicyDenied"}', values: 1x30}
      - {series: 'clusterwarden_cluster_connection_failing{secret="edge"}', values: 1x30}
      - {series: 'clusterwarden_cluster_connections_stale{argocd="argocd"}', values: 90x30}
      - {series: 'clusterwarden_removals_held{reason="Budget"}', values: 1x30}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="ClusterwardenNoLeader"}', value: 1}
          - {labels: '{alertname="ClusterwardenUnreachable"}', value: 1}
          - {labels: '{alertname="ClusterwardenNotEnforcing"}', value: 1}
          - {labels: '{alertname="ClusterwardenCertificateExpiring"}', value: 1}
          - {labels: '{alertname="ClusterwardenFileRejected"}', value: 1}
          - {labels: '{alertname="ClusterwardenGuardrailNotReady"}', value: 1}
          - {labels: '{alertname="ClusterwardenIndexStale"}', value: 1}
          - {labels: '{alertname="ClusterwardenWatchStale"}', value: 1}
          - {labels: '{alertname="ClusterwardenClaimsFailing"}', value: 1}
          - {labels: '{alertname="ClusterwardenSlow"}', value: 1}
          - {labels: '{alertname="ClusterwardenStoredSecretInvalid"}', value: 1}
          - {labels: '{alertname="ClusterwardenCredentialExpiring"}', value: 1}
          - {labels: '{alertname="ClusterwardenRegistrationFailing"}', value: 1}
          - {labels: '{alertname="ClusterwardenSourceUnreadable"}', value: 1}
          - {labels: '{alertname="ClusterwardenRemovalHeld"}', value: 1}
          - {labels: '{alertname="ClusterwardenTokenNotRevoked"}', value: 1}
          - {labels: '{alertname="ClusterwardenClusterUnreachable"}', value: 1}
          - {labels: '{alertname="ClusterwardenProbesLate"}', value: 1}

  - name: two Deployments, and the webhook's is gone
    interval: 1m
    input_series:
      - {series: clusterwarden_leader, values: 1x30}
      - {series: clusterwarden_reachable, values: 1x10 stale}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{alertname="ClusterwardenWebhookDown"}', value: 1}]
