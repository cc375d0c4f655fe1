#!/bin/sh
# The guest's default job: the php::kernel:: tests whose names contain the text in /filter, and /hotplug likewise.
filter=$(cat /filter)
names=$(e2e --list --format=terse | sed -n 's/^\(php::kernel::.*\): test$/\1/p' | grep -F -e "$filter")
hotplug=$(echo hotplug | grep -F -e "$filter")
if [ -z "$names$hotplug" ]; then
    echo "no test's name starts with php::kernel:: and contains \"$filter\""
    exit 1
fi
echo "$names" | xargs -r e2e --test-threads=1 --exact || exit
[ -z "$hotplug" ] || sh /hotplug
