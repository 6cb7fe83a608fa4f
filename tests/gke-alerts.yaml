# For `promtool test rules`: the GKE controller's alerts.
rule_files: [../manifests/chart/files/gke-alerts.yaml]
tests:
  - name: clusters that come up, and a long upgrade
    interval: 1m
    input_series:
      - {series: clusterwarden_gke_leader, values: 1x90}
      - {series: 'clusterwarden_gke_cluster{object="a/new",reason="Creating"}', values: 1x20 stale}
      - {series: 'clusterwarden_gke_cluster{object="a/new",reason="Running"}', values: _x21 1x69}
      - {series: 'clusterwarden_gke_cluster{object="a/large",reason="Updating"}', values: 1x90}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 19m, exp_samples: []}
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 90m, exp_samples: []}

  - name: everything wrong
    interval: 1m
    input_series:
      - {series: clusterwarden_gke_leader, values: 0x90}
      # Each retry interrupts the failure for a moment.
      - {series: 'clusterwarden_gke_cluster{object="a/b",reason="OperationFailed"}', values: 1x80 stale _ 1x8}
      - {series: 'clusterwarden_gke_cluster{object="a/c",reason="StillRegistered"}', values: 1x90}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 90m
        exp_samples:
          - {labels: '{alertname="ClusterwardenGKENoLeader"}', value: 1}
          - {labels: '{alertname="ClusterwardenGKEClusterFailing"}', value: 1}
          - {labels: '{alertname="ClusterwardenGKEClusterStuck"}', value: 1}
