apiVersion: apps/v1
kind: Deployment
metadata:
  name: scheduler-svc
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: scheduler-svc}
  template:
    metadata:
      labels: {app.kubernetes.io/name: scheduler-svc}
    spec:
      automountServiceAccountToken: false
      # A Service named `scheduler` would otherwise set SCHEDULER_PORT.
      enableServiceLinks: false
      # The pause before stopping, and 20 s for requests under way.
      terminationGracePeriodSeconds: 40
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: scheduler-svc}
      containers:
        - name: peer
          image: scheduler-svc
          # No volume is writable, so a `store` that is not MongoDB fails at once.
          workingDir: /etc/scheduler-svc
          env:
            - {name: SCHEDULER_CONFIG, value: /etc/scheduler-svc/peer.toml}
          ports:
            - {name: http, containerPort: 8700}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 90
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          lifecycle:
            # SIGTERM closes the port at once, so first let the Service stop sending to it.
            preStop:
              exec: {command: [sleep, "5"]}
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: settings, mountPath: /etc/scheduler-svc, readOnly: true}
      volumes:
        - name: settings
          secret: {secretName: scheduler-svc, defaultMode: 288} # 0440
