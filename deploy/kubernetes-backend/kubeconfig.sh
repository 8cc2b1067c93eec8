#!/bin/sh
# Prints a kubeconfig for the service's account on kubectl's current cluster, and writes its token to the file
# `token`. Keep both in one folder. The token lasts 30 days, and a new one needs no restart.
#
# In a kubeconfig of your own, the service uses the current context, with a `token`, a `tokenFile` or a client
# certificate, which it reads at its start. It refuses `exec`, `auth-provider`, passwords, impersonation,
# `proxy-url` and `insecure-skip-tls-verify`. Paths count from the kubeconfig's folder.
#
# To run the service in the cluster itself, put its pods in the namespace scheduler-svc, with
# `serviceAccountName: scheduler-svc` and `automountServiceAccountToken: true`. The `server` is then
# https://kubernetes.default.svc, and `tokenFile` and `certificate-authority` are token and ca.crt in
# /var/run/secrets/kubernetes.io/serviceaccount.
set -eu
umask 077
kubectl create token scheduler-svc --namespace scheduler-svc --duration 720h > token
cluster() { kubectl config view --minify --flatten --output "jsonpath={.clusters[0].cluster.$1}"; }
cat <<END
current-context: site
contexts: [{name: site, context: {cluster: site, user: scheduler-svc}}]
users: [{name: scheduler-svc, user: {tokenFile: token}}]
clusters:
  - name: site
    cluster:
      server: $(cluster server)
      certificate-authority-data: $(cluster certificate-authority-data)
END
