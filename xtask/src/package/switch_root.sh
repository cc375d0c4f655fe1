#!/usr/local/bin/busybox sh
# Unpacks the guest's system into memory, and starts its systemd with checks.sh as the goal.
# shellcheck shell=sh
set -e
export PATH=/usr/local/bin
busybox mkdir /system
busybox mount -t tmpfs -o mode=755 tmpfs /system
busybox tar -xf /root.tar -C /system
busybox mv /trial /system/opt/
busybox cat >/system/etc/systemd/system/trial.service <<'UNIT'
[Unit]
Wants=multi-user.target
After=multi-user.target
SuccessAction=poweroff-immediate
FailureAction=poweroff-immediate

[Service]
ExecStart=/bin/sh -c '{ sh /opt/trial/checks.sh 2>&1; echo phpbpf-vm-status $$?; sleep 1; } | cat'
StandardOutput=file:/dev/console
UNIT
busybox ln -s /dev/null /system/etc/systemd/system/getty.target
exec busybox switch_root /system /lib/systemd/systemd --unit=trial.service
