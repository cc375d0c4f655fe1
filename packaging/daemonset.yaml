# Profiles every PHP process on each node, keeps recordings there, and pushes to Pyroscope. Set the image and the URL;
# see docs/install.md.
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
            - --dir=/var/lib/phpbpf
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
              # SYS_RESOURCE lifts the limit on locked memory, which BPF maps count against before Linux 5.11.
              # Where kernel.perf_event_paranoid is over 2, as on Debian, add SYS_ADMIN.
              add: [BPF, PERFMON, SYS_PTRACE, DAC_READ_SEARCH, SYS_RESOURCE]
            # Some runtimes' default profiles deny bpf() and perf_event_open(), whatever the capabilities.
            seccompProfile:
              type: Unconfined
            # The defaults of these two forbid reading the processes of other containers.
            appArmorProfile:
              type: Unconfined
            seLinuxOptions:
              type: spc_t
          volumeMounts:
            - name: recordings
              mountPath: /var/lib/phpbpf
            - name: tmp
              mountPath: /tmp
      volumes:
        - name: recordings
          hostPath:
            path: /var/lib/phpbpf
            type: DirectoryOrCreate
        - name: tmp
          emptyDir: {}
