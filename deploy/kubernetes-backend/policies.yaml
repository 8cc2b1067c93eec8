# A booked pod evicts pods of a lower priority. Those of this priority or a higher one count as busy time.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: scheduler-svc-booked}
value: 1000000
description: Pods that run in a booking of scheduler-svc.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: scheduler-svc-outsiders}
spec:
  matchConstraints:
    namespaceSelector:
      matchExpressions: [{key: scheduler-svc/peer, operator: DoesNotExist}]
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  validations:
    - expression: object.spec.?priorityClassName.orValue('') != 'scheduler-svc-booked'
      message: the priority class scheduler-svc-booked is only for the namespace of a booking
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: scheduler-svc-outsiders}
spec: {policyName: scheduler-svc-outsiders, validationActions: [Deny]}
---
# Keeps the pods of a booking on its nodes, and within its share of each.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: scheduler-svc-bookings}
spec:
  matchConstraints:
    namespaceSelector:
      matchExpressions: [{key: scheduler-svc/peer, operator: Exists}]
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  variables:
    - name: label
      expression: "'booking.scheduler-svc/' + request.namespace.replace('sched-', '')"
    - name: peer
      expression: namespaceObject.metadata.labels['scheduler-svc/peer']
    # As in "cpu=2,nvidia.com/gpu=1". It is empty where the quota is enough.
    - name: share
      expression: >-
        has(namespaceObject.metadata.annotations) && 'scheduler-svc/share' in namespaceObject.metadata.annotations
        ? namespaceObject.metadata.annotations['scheduler-svc/share'] : ''
    - name: init
      expression: object.spec.?initContainers.orValue([])
    # Each list holds what runs at the same time.
    - name: phases
      expression: >-
        [dyn(object.spec.containers + variables.init.filter(c, has(c.restartPolicy))), dyn([object.spec])]
        + variables.init.map(c, dyn([c]))
  validations:
    - expression: object.spec.?priorityClassName.orValue('') == 'scheduler-svc-booked'
      message: "a pod of a booking needs priorityClassName: scheduler-svc-booked"
    - expression: object.spec.?nodeSelector[?variables.label].orValue('') == variables.peer
      messageExpression: "'a pod of this booking needs the nodeSelector ' + variables.label + ': ' + variables.peer"
    - expression: object.spec.?nodeName.orValue('') == ''
      message: a pod of a booking must not set nodeName. Add kubernetes.io/hostname to its nodeSelector
    - expression: >-
        variables.share == '' ||
        object.spec.?affinity.?podAntiAffinity.?requiredDuringSchedulingIgnoredDuringExecution.orValue([]).exists(
          term, term.topologyKey == 'kubernetes.io/hostname' && has(term.labelSelector)
            && size(term.labelSelector) == 0 && size(term) == 2)
      message: >-
        this booking shares several nodes with others, and so runs one pod on each. The pod needs
        affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution:
        [{topologyKey: kubernetes.io/hostname, labelSelector: {}}]}}
    # The factor allows for rounding in the sum.
    - expression: >-
        variables.share == '' || variables.share.split(',').map(pair, pair.split('=')).all(most,
          variables.phases.all(phase,
            phase.map(c, quantity(c.?resources.?requests[?most[0]].orValue('0')).asApproximateFloat()).sum()
              <= quantity(most[1]).asApproximateFloat() * 1.000000001))
      messageExpression: "'the pod requests more than this booking has on one node: ' + variables.share"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: scheduler-svc-bookings}
spec: {policyName: scheduler-svc-bookings, validationActions: [Deny]}
---
# Confines the service to the namespaces of bookings, and to its own labels on nodes.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: scheduler-svc-service}
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: ["", rbac.authorization.k8s.io]
        apiVersions: [v1]
        operations: [CREATE, UPDATE, DELETE]
        resources: [nodes, namespaces, pods, limitranges, resourcequotas, rolebindings]
  matchConditions:
    # If the service signs in as another user, name that one here and in roles.yaml.
    - name: the-service
      expression: request.userInfo.username == 'system:serviceaccount:scheduler-svc:scheduler-svc'
  variables:
    - name: target
      expression: "request.operation == 'DELETE' ? oldObject.metadata : object.metadata"
  validations:
    - expression: >-
        request.resource.resource == 'nodes' ||
        (request.resource.resource == 'namespaces' ? variables.target.name : request.namespace)
          .matches('^sched-[0-9a-f]{20}$')
      message: scheduler-svc may write only to the namespaces of bookings
    - expression: >-
        request.resource.resource != 'nodes' || (
          object.spec == oldObject.spec
          && ['annotations', 'finalizers', 'ownerReferences'].all(f, object.metadata[?f] == oldObject.metadata[?f])
          && [object, oldObject].all(node, node.metadata.?labels.orValue({}).all(key,
            key.startsWith('booking.scheduler-svc/')
              || object.metadata.?labels[?key] == oldObject.metadata.?labels[?key])))
      message: scheduler-svc may change only its own labels on a node
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: scheduler-svc-service}
spec: {policyName: scheduler-svc-service, validationActions: [Deny]}
