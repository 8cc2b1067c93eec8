"""Kubernetes as a back end. A reservation is a namespace with a quota, whose pods outrank those of others.

`kubeconfig` and `api` reach the cluster. `objects` and `snapshot` are what is read from it, `manifests`
what is written for a reservation, and `cluster` compares and mends. `resources` is the import.
"""
