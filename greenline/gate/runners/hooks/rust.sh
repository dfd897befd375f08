#!/bin/bash
# Cargo starts each test program through this. Outcomes come from the harness's log, not from what is printed.

target=${1##*/}
if [[ $1 != */deps/* ]]; then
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
{ "$1" --logfile "$log" "${@:2}" 2>&1 >&3 | grep -v 'logfile.* is deprecated' >&2; code=${PIPESTATUS[0]}; } 3>&1
outcomes=$(sed -nE 's/^ok ([^ ]+)$/passed \1/p; s/^(failed|ignored)(.*) ([^ ]+)$/\1 \3/p' "$log" | sed 's/^ignored/skipped/')
[ -z "$outcomes" ] || send_each "$scope" <<<"$outcomes"
[ "$(grep -c . <<<"$outcomes")" -ge "$listed" ] && send end
rm -f "$log"
exit $code
