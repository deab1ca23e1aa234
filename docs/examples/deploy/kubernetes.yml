# Epoq on Kubernetes. First make its configuration and secrets:
#
#   kubectl create configmap epoq --from-file=epoq.yml
#   kubectl create secret generic epoq --from-env-file=secrets.env
#   kubectl create secret generic epoq-director --from-file=BOSH_CA_CERT=director-ca.pem \
#     --from-file=CREDHUB_CA_CERT=credhub-ca.pem
#
# secrets.env sets PLATFORM_PASSWORD, OPERATOR_PASSWORD, GIT_TOKEN, BOSH_CLIENT_SECRET
# and CREDHUB_SECRET. Put an ingress with TLS in front of the service.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: epoq
spec:
  replicas: 3
  selector:
    matchLabels: {app: epoq}
  template:
    metadata:
      labels: {app: epoq}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8080"}
    spec:
      terminationGracePeriodSeconds: 60 # Epoq takes up to 50 s to answer its last requests
      automountServiceAccountToken: false
      containers:
      - name: epoq
        image: epoq:1.0.0 # built with the Dockerfile beside this file
        ports:
        - {name: http, containerPort: 8080}
        env:
        - {name: GOMEMLIMIT, value: 340MiB} # two thirds of limits.memory
        envFrom:
        - secretRef: {name: epoq}
        - secretRef: {name: epoq-director}
        volumeMounts:
        - {name: config, mountPath: /etc/epoq, readOnly: true}
        livenessProbe:
          httpGet: {path: /healthz, port: http}
        readinessProbe:
          httpGet: {path: /readyz, port: http}
          periodSeconds: 2
        resources:
          requests: {cpu: 100m, memory: 512Mi}
          limits: {memory: 512Mi}
        securityContext:
          runAsNonRoot: true
          readOnlyRootFilesystem: true
          allowPrivilegeEscalation: false
          capabilities: {drop: [ALL]}
      volumes:
      - name: config
        configMap: {name: epoq}
---
apiVersion: v1
kind: Service
metadata:
  name: epoq
spec:
  selector: {app: epoq}
  ports:
  - {name: http, port: 80, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: epoq
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: epoq}
