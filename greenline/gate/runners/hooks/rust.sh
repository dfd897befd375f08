#!/bin/bash
# Cargo starts each test program through this. Outcomes come from the harness's log, not from what is printed.

program=$1
target=${program##*/}
if ! grep -F "/$target\"" "$GREENLINE_RUST_TESTS" 2>/dev/null | grep -q '"profile":{[^}]*"test":true'; then
    exec "$@" # a documentation test, or a program that a test starts
fi
. "$GREENLINE_HOOKS/run.sh"
scope=${target%-*}::
begin "$scope"

if ! grep -q RUST_TEST_THREADS "$1"; then # it has a harness of its own, so it counts as one test
    "$@"
    code=$?
    send "$([ $code = 0 ] && echo passed || echo failed)" "${scope}main"
    send end
    exit $code
fi

log=$(mktemp)
listed=$("$@" --list 2>/dev/null | grep -c ': test$')
shift
{ { "$program" --logfile "$log" "$@" 2>&1 >&3; echo $? >"$log.code"; } | grep -v 'logfile.* is deprecated' >&2; } 3>&1
code=$(cat "$log.code")
outcomes=$(sed -nE 's/^ok ([^ ]+)$/passed \1/p; s/^(failed|ignored)(.*) ([^ ]+)$/\1 \3/p' "$log" | sed 's/^ignored/skipped/')
[ -z "$outcomes" ] || printf '%s\n' "$outcomes" | send_each "$scope"
[ "$(printf '%s\n' "$outcomes" | grep -c .)" -ge "$listed" ] && send end
rm -f "$log" "$log.code"
exit $code
