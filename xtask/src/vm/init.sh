#!/usr/local/bin/busybox sh
# The guest's first process: prepares the system, runs /job, reports its status and powers off.
# shellcheck shell=sh
set -e
export PATH=/usr/local/bin:/usr/bin:/bin:/builds/php
busybox mkdir -p /bin /dev /etc /proc /root /sys /tmp
/usr/local/bin/busybox --install -s /bin
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t cgroup2 cgroup2 /sys/fs/cgroup
mount -t devtmpfs devtmpfs /dev
mkdir -p /dev/pts /dev/shm
mount -t devpts devpts /dev/pts
ln -s /proc/self/fd /dev/fd
chmod 1777 /tmp /dev/shm
ip link set lo up
printf '%s\n' root:x:0:0::/root:/bin/sh nobody:x:65534:65534::/:/bin/false >/etc/passwd
printf '%s\n' root:x:0: nogroup:x:65534: >/etc/group

# The memlock limit stays at the kernel's default: on 5.10, raising it is phpbpf's job.
export HOME=/root
export PHPBPF_TEST_BINARY=/usr/local/bin/phpbpf
export PHPBPF_TEST_BUILDS=/builds
PHPBPF_TEST_FEATURES=$(cat /features)
export PHPBPF_TEST_FEATURES
export PHPBPF_TEST_PHP=/builds/php
export PHPBPF_TEST_SCRIPTS=/scripts

cd /tmp
uname -srm
# Through a pipe, so that programs write plain text and not terminal codes.
{
    status=0
    sh /job </dev/null 2>&1 || status=$?
    printf '\nphpbpf-vm-status %s\n' "$status"
    # Gives the serial line time to drain. A server that the job left would hold the pipe open.
    sleep 1
    poweroff -f
} | cat
