# Two equal pods: one leads, and the other stands by. See docs/deploy.md.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: weir
  labels: {app.kubernetes.io/name: weir}
spec:
  replicas: 2
  # An old pod is stopped only once a new one is warm.
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {app.kubernetes.io/name: weir}
  template:
    metadata:
      labels: {app.kubernetes.io/name: weir}
    spec:
      terminationGracePeriodSeconds: 60
      automountServiceAccountToken: false
      # Kubernetes would set WEIR_* variables of its own for the Service below.
      enableServiceLinks: false
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels: {app.kubernetes.io/name: weir}
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: weir
          # Built from the Dockerfile, with your project in /project.
          image: registry.example/weir:0.1.0
          args: [run, pipelines/hot_keys.sql, pipelines/login_anomalies.sql, pipelines/risk_checks.sql,
                 pipelines/index_prices.sql, --state-dir, $(STATE_URL), --cache-dir, /cache/state,
                 --memory-limit, 1GiB, --metrics-listen, "0.0.0.0:9464", --log-format, json]
          env:
            - {name: XDG_CACHE_HOME, value: /cache}
            - name: STATE_URL
              valueFrom:
                secretKeyRef: {name: weir, key: STATE_URL}
          # The WEIR_* and AWS_* variables.
          envFrom:
            - secretRef: {name: weir}
          ports:
            - {name: metrics, containerPort: 9464}
          startupProbe:
            httpGet: {path: /health, port: metrics}
            periodSeconds: 5
            failureThreshold: 120
          livenessProbe:
            httpGet: {path: /health, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /ready, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          # Four times the memory limit above, and room to catch up. A standby needs as much once it leads.
          resources:
            requests: {cpu: "1", memory: 5Gi}
            limits: {memory: 5Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: cache, mountPath: /cache}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: cache, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
---
# Lists both pods for Prometheus, most of all one that is not ready.
apiVersion: v1
kind: Service
metadata:
  name: weir
  labels: {app.kubernetes.io/name: weir}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: weir}
  ports:
    - {name: metrics, port: 9464, targetPort: metrics}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: weir
  labels: {app.kubernetes.io/name: weir}
spec:
  minAvailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: weir}
