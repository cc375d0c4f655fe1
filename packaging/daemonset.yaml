# Profiles every PHP process on each node, and pushes to Pyroscope. Set the image and the URL; see docs/install.md.
apiVersion: v1
kind: Namespace
metadata:
  name: phpbpf
  labels:
    # The other levels forbid hostPID and these capabilities.
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: phpbpf
  namespace: phpbpf
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: phpbpf
  template:
    metadata:
      labels:
        app.kubernetes.io/name: phpbpf
    spec:
      hostPID: true
      automountServiceAccountToken: false
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
          effect: NoSchedule
      containers:
        - name: phpbpf
          image: registry.example.com/phpbpf:0.1.0
          args:
            - serve
            - --pyroscope=http://pyroscope.pyroscope.svc:4040
            # The container's own host name is its pod's.
            - --label=host=$(NODE_NAME)
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            - name: PHPBPF_PYROSCOPE_AUTH
              valueFrom:
                secretKeyRef:
                  name: phpbpf
                  key: pyroscope-auth
                  optional: true
          resources:
            requests:
              cpu: 10m
              memory: 128Mi
            # BPF maps count too, and some grow with the number of CPUs.
            limits:
              memory: 512Mi
          securityContext:
            # Kubernetes gives added capabilities only to root.
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              # Where kernel.perf_event_paranoid is over 2, as on Debian, add SYS_ADMIN.
              add: [BPF, PERFMON, SYS_PTRACE, DAC_READ_SEARCH]
            seccompProfile:
              type: RuntimeDefault
            # The default profile forbids reading a process that has another one.
            appArmorProfile:
              type: Unconfined
          volumeMounts:
            - name: pod-names
              mountPath: /var/log/pods
              readOnly: true
            - name: tmp
              mountPath: /tmp
      volumes:
        - name: pod-names
          hostPath:
            path: /var/log/pods
        - name: tmp
          emptyDir: {}
