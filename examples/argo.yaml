# scheduler-svc import argo examples/argo.yaml --compute local/gpu --default-duration 30m
apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata: {name: seasons}
spec:
  entrypoint: main
  templates:
    - name: main
      dag:
        tasks:
          - {name: simulate, template: work, withItems: [spring, summer, autumn, winter]}
          - {name: compare, template: work, dependencies: [simulate]}
    - name: work
      container:
        image: registry.example.org/model
        resources:
          requests: {cpu: 8, memory: 16Gi}
