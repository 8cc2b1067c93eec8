# Two replicas of one peer. You supply MongoDB, NATS, and an Ingress with TLS. Push the image, and name it
# below. In lyon.toml, set a MongoDB `store`, and leave out `host` and `port`. Files in the Secret can be named
# without a folder, as in nats_creds = "lyon.nk". Then, from where MongoDB can be reached:
#
#   scheduler-svc token create --config lyon.toml --project ops --role admin
#   kubectl create secret generic scheduler-svc --from-file=peer.toml=lyon.toml --from-file=lyon.nk --from-file=ca.pem
#   kubectl apply --kustomize deploy/kubernetes
#
# Readiness follows /readyz, so while MongoDB or NATS is down, every pod leaves the Service, though it could
# still answer some requests. To keep those, point the readiness probe at /healthz.
#
# These files have passed `kubernetes-validate --strict` for 1.37, and have not been run on a cluster.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [deployment.yaml, service.yaml, disruption-budget.yaml]
images:
  - name: scheduler-svc
    newName: scheduler-svc # where you have pushed it
    newTag: 0.1.0
