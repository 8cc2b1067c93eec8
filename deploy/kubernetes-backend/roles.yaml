# The account of the service, the least that it needs, and what it gives to the user of a booking.
apiVersion: v1
kind: Namespace
metadata: {name: scheduler-svc}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: scheduler-svc, namespace: scheduler-svc}
---
# A role cannot name namespaces that do not exist yet, so policies.yaml confines these writes.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: scheduler-svc}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [list, patch]}
  - {apiGroups: [""], resources: [pods], verbs: [list, delete, deletecollection]}
  - {apiGroups: [""], resources: [namespaces, limitranges], verbs: [list, create, patch, delete]}
  - {apiGroups: [""], resources: [resourcequotas], verbs: [get, list, create, patch, delete]}
  - {apiGroups: [rbac.authorization.k8s.io], resources: [rolebindings], verbs: [list, create, patch, delete]}
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: [scheduler-svc-user]
    verbs: [bind]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    resourceNames: [scheduler-svc-booked]
    verbs: [get]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
    resourceNames: [scheduler-svc-bookings, scheduler-svc-outsiders]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: scheduler-svc}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: scheduler-svc}
subjects:
  - {kind: ServiceAccount, name: scheduler-svc, namespace: scheduler-svc}
---
# What a user may do in the namespace of a booking. Add what your users need, but no write to the
# namespace, its quota, limit range or role bindings, nor to `pods/binding` or `pods/resize`.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: scheduler-svc-user}
rules:
  - apiGroups: [""]
    resources: [pods, configmaps, secrets]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  - {apiGroups: [""], resources: [pods/attach, pods/exec, pods/portforward], verbs: [get, create]}
  - {apiGroups: [""], resources: [pods/log, events, resourcequotas, limitranges], verbs: [get, list, watch]}
