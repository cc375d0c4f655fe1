#!/bin/sh
# A CPU goes offline and comes back during a capture. No test may do that to a real machine.
set -e
online=/sys/devices/system/cpu/cpu1/online
trap '[ $? = 0 ] || tail -n 20 hotplug.log' EXIT
phpbpf record -v -F 199 -o hotplug.folded 2>hotplug.log &
until grep -q Profiling hotplug.log; do sleep 1; done
echo 0 >$online
php -n /scripts/builds/named.php while_offline 1
echo 1 >$online
until grep -q 'CPU 1 has a new clock' hotplug.log; do sleep 1; done
taskset 2 php -n /scripts/builds/named.php back_online 1
kill $!
wait $!
tail -n 1 hotplug.log | grep '1 CPU sampled up to half a second late'
for name in while_offline back_online; do
    awk -v name=";$name;" 'index($0, name) { us += $NF } END { print name, us; exit !(us > 600000 && us < 1400000) }' \
        hotplug.folded
done
