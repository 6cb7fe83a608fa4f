# Prometheus alerting rules for the GKE controller. docs/monitoring.md has a runbook entry for each.
groups:
  - name: clusterwarden-gke
    rules:
      - alert: ClusterwardenGKENoLeader
        expr: absent(clusterwarden_gke_leader == 1)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: No replica of the GKE controller is leading, or none can be scraped.
      - alert: ClusterwardenGKEClusterFailing
        expr: >-
          max by (object) (max_over_time(clusterwarden_gke_cluster{
          reason!~"Running|Creating|Updating|StillRegistered|Deleting|OperationBlocked"}[5m])) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: GKECluster {{ $labels.object }} needs attention. Its conditions say why.
      - alert: ClusterwardenGKEClusterStuck
        expr: >-
          max by (object)
          (clusterwarden_gke_cluster{reason=~"Creating|StillRegistered|Deleting|OperationBlocked"}) == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: GKECluster {{ $labels.object }} has been waiting for an hour, and may be costing money.
