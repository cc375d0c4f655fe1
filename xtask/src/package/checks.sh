#!/bin/sh
# Runs in the guest, as root under systemd: installs the package, profiles php-fpm with its service, and purges it.
set -eu
cd /opt/trial
uname -srm
overrides=/run/systemd/system/phpbpf.service.d

fail() {
    echo "FAILED: $*"
    journalctl --no-pager --lines 20 --unit phpbpf
    exit 1
}

# Gives the service a drop-in from stdin, and says whether it starts, with no recordings.
restart() {
    mkdir -p $overrides
    { printf '[Service]\nRestart=no\n' && cat; } >$overrides/trial.conf
    systemctl daemon-reload
    systemctl stop phpbpf
    systemctl reset-failed
    rm -rf /var/lib/phpbpf /var/lib/private/phpbpf
    systemctl start phpbpf
    until curl --silent --fail --output /dev/null http://127.0.0.1:8088/healthz; do
        systemctl is-active --quiet phpbpf || return 1
        sleep 0.5
    done
}

# Has a worker, which runs as www-data, serve a script.
request() {
    REQUEST_METHOD=GET SCRIPT_FILENAME=/opt/trial/scripts/split.php REQUEST_URI=/split.php QUERY_STRING=seconds=$1 \
        cgi-fcgi -bind -connect /run/php/php8.2-fpm.sock </dev/null >/dev/null
}

# The system's PHP is known from its files. One elsewhere, as in a container, is found only through its process.
profiles() {
    request 1
    setpriv --reuid=www-data --regid=www-data --clear-groups ./php scripts/builds/named.php elsewhere 4 </dev/null >/dev/null
    invocation=$(systemctl show --value -p InvocationID phpbpf)
    systemctl stop phpbpf
    journalctl --sync
    ! journalctl "_SYSTEMD_INVOCATION_ID=$invocation" | grep -q "can't profile" || return 1
    phpbpf report /var/lib/phpbpf --format folded >stacks 2>/dev/null || true
    grep -q 'split.php;half;burn' stacks && grep -q 'elsewhere;inner;burn' stacks
}

cp /usr/bin/php php
dpkg --install phpbpf.deb
[ -z "$(dpkg --verify phpbpf)" ] || fail "the files don't match their sums"
! systemctl is-active --quiet phpbpf || fail "installing started the service"
zcat /usr/share/man/man1/phpbpf-serve.1.gz | grep -q pyroscope || fail "no man page for serve"
bash -c '. /usr/share/bash-completion/completions/phpbpf; COMP_WORDS=(phpbpf rec); COMP_CWORD=1
    _phpbpf phpbpf rec phpbpf; [ "${COMPREPLY[*]}" = record ]' || fail "bash doesn't complete a command"
[ -z "$(systemd-analyze verify --man=no phpbpf.service 2>&1)" ] || fail "systemd finds fault with the unit"
systemd-analyze security --threshold=30 phpbpf >exposure || fail "$(cat exposure)"
tail -n 1 exposure

{ restart </dev/null && profiles; } || fail "the service doesn't profile PHP"
echo "ok: as installed, the service profiles PHP"

# The status that a user gets for the report. Further arguments are curl's.
answer() {
    user=$1
    shift
    setpriv --reuid="$user" --regid="$user" --clear-groups \
        curl --silent --output /dev/null --write-out '%{http_code}' "$@" http://127.0.0.1:8088/
}
restart </dev/null || fail "the service doesn't start again"
[ "$(stat -c '%U %a' /etc/phpbpf/token.env)" = "root 600" ] || fail "others can read the token"
token=$(cut -d = -f 2 /etc/phpbpf/token.env)
answers="$(answer root) $(answer www-data) $(answer www-data --user "x:$token")"
[ "$answers" = "200 401 200" ] || fail "root, www-data, and www-data with the token get $answers"
echo "ok: the service answers root, and others only with the package's token"

rm /etc/systemd/system/phpbpf.service.d/perf-paranoid.conf
! restart </dev/null || fail "this kernel doesn't need the drop-in"
echo 2 >/proc/sys/kernel/perf_event_paranoid
restart </dev/null || fail "the service doesn't start with the unit's own capabilities"
systemd-analyze security phpbpf | tail -n 1
status=$(grep -E '^(Uid|CapEff|Seccomp):' "/proc/$(systemctl show --value -p MainPID phpbpf)/status" | cut -f 2 | xargs)
case $status in
[1-9]*" 000000c000080004 2") ;;
*) fail "the service's user, capabilities and seccomp mode are $status" ;;
esac
profiles || fail "the service doesn't profile PHP with the unit's own capabilities"
echo "ok: with perf_event_paranoid=2, the unit's own capabilities are enough"

needed=$(sed -n 's/^AmbientCapabilities=//p' /usr/lib/systemd/system/phpbpf.service)
for capability in $needed; do
    if printf '%s\n' "CapabilityBoundingSet=~$capability" "AmbientCapabilities=~$capability" | restart && profiles; then
        fail "it works without $capability"
    fi
    echo "ok: it needs $capability"
done

ln -s /usr/share/phpbpf/allow-alloc.conf /etc/systemd/system/phpbpf.service.d/
echo 'PHPBPF_OPTIONS="--allow-alloc --alloc-budget 100%"' >>/etc/default/phpbpf
restart </dev/null || fail "the service doesn't start with --allow-alloc"
curl --silent --show-error --fail 'http://127.0.0.1:8088/hhprof/start?requestType=all' >/dev/null
traced() { curl --silent http://127.0.0.1:8088/metrics | grep -q 'alloc_traces_total{result="whole"} [1-9]'; }
for _ in $(seq 60); do
    request 0.1
    ! traced || break
done
traced || fail "no request was traced: $(curl --silent http://127.0.0.1:8088/hhprof/status)"
echo "ok: with its drop-in, the service traces allocations"

rm -r $overrides
systemctl enable phpbpf
dpkg --purge phpbpf
! systemctl is-active --quiet phpbpf || fail "the service outlives the package"
left=$(find /etc /usr /var/lib -name '*phpbpf*')
[ -z "$left" ] || fail "purging left $left"
echo "ok: purging leaves nothing"
