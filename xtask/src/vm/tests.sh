#!/bin/sh
# The guest's default job: the php::kernel:: tests whose names contain the text in /filter, and /hotplug likewise.
filter=$(cat /filter)
names=$(e2e --list --format=terse | sed -n 's/^\(php::kernel::.*\): test$/\1/p' | grep -F -e "$filter")
hotplug=$(echo hotplug | grep -F -e "$filter")
if [ -z "$names$hotplug" ]; then
    echo "no test's name starts with php::kernel:: and contains \"$filter\""
    exit 1
fi
passed=0 failed=0 not_applicable=0
for name in $names; do
    e2e --exact "$name" >/tmp/output 2>&1
    case $? in
    0)
        passed=$((passed + 1))
        echo "test $name ... ok"
        ;;
    77)
        # It needs a feature that the build doesn't declare, and its last line says which.
        not_applicable=$((not_applicable + 1))
        echo "test $name ... n/a, $(tail -n 1 /tmp/output)"
        ;;
    *)
        failed=$((failed + 1))
        echo "test $name ... FAILED"
        cat /tmp/output
        ;;
    esac
done
echo "$passed passed, $failed failed, $not_applicable n/a"
[ "$failed" = 0 ] || exit 1
if [ -n "$hotplug" ]; then
    sh /hotplug
elif [ "$passed" = 0 ]; then
    echo "none of those tests applies to this machine's PHP"
    exit 1
fi
