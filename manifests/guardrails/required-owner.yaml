# Every cluster says which team owns it, and how to reach that team.
apiVersion: clusterwarden.io/v1alpha1
kind: Guardrail
metadata:
  name: required-owner
spec:
  labels:
    required: {team: []}
  annotations:
    required: {example.com/contact: ["*@example.com"]}
