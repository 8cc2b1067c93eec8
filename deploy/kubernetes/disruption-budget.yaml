apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: scheduler-svc
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: scheduler-svc}
