# A Job in a booking on Kubernetes. Take the namespace, the priority class and the node selector from the
# booking's `access`. Submit it after the start: a Job that is refused before then backs off, and starts late.
#
# A pod must not have `nodeName`, and needs tolerations of the site's own taints. It must meet the `baseline`
# Pod Security Standard, so it has no `hostPath` and no privileges. A container is limited to the booking's
# `cpu` and `memory` on one node, unless it sets less. Scratch space is limited only if `storage` is booked.
apiVersion: batch/v1
kind: Job
metadata: {name: train, namespace: sched-NAME}
spec:
  template:
    spec:
      priorityClassName: scheduler-svc-booked
      nodeSelector: {booking.scheduler-svc/NAME: lyon}
      # A booking of parts of several nodes runs one pod on each, as a quota cannot tell nodes apart. Its
      # `access` then has `one_pod_per`, and its pods need this. Leave it out to run several on a node.
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - {topologyKey: kubernetes.io/hostname, labelSelector: {}}
      restartPolicy: Never
      containers:
        - {name: train, image: train, resources: {limits: {nvidia.com/gpu: 2}}}
