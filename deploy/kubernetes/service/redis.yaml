# One Redis on a volume. For failover, leave this file out and point GENRM_REDIS_URL at your own Sentinels.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: genrm-redis
spec:
  serviceName: genrm-redis
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: genrm-redis}
  template:
    metadata:
      labels: {app.kubernetes.io/name: genrm-redis}
    spec:
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, runAsUser: 999, fsGroup: 999}
      containers:
        - name: redis
          image: redis:7.4-alpine
          command: [redis-server]
          # maxmemory is half the limit, since rewriting the append-only file forks the server.
          args: [--requirepass, $(REDISCLI_AUTH), --appendonly, "yes", --save, "",
                 --maxmemory, 4gb, --maxmemory-policy, noeviction]
          workingDir: /data
          ports:
            - {name: redis, containerPort: 6379}
          env:
            - name: REDISCLI_AUTH
              valueFrom:
                secretKeyRef: {name: genrm-gateway, key: redis-password}
          readinessProbe:
            exec: {command: [sh, -c, redis-cli ping | grep -q PONG]}
            periodSeconds: 2
            timeoutSeconds: 5
          resources:
            requests: {cpu: "1", memory: 8Gi}
            limits: {memory: 8Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: data, mountPath: /data}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: genrm-redis
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: genrm-redis}
  ports:
    - {name: redis, port: 6379}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: genrm-redis
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: genrm-redis}
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: genrm-gateway}
      ports:
        - {port: 6379}
