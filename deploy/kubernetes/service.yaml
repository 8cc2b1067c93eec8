apiVersion: v1
kind: Service
metadata:
  name: scheduler-svc
spec:
  selector: {app.kubernetes.io/name: scheduler-svc}
  ports:
    - {name: http, port: 8700, targetPort: http}
