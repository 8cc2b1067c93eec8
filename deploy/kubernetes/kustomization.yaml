# Two replicas of one peer. docs/deploy.md says how to make the Secret that they need.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [deployment.yaml, service.yaml, disruption-budget.yaml]
images:
  - name: scheduler-svc
    newName: scheduler-svc # where you have pushed it
    newTag: 0.1.0
