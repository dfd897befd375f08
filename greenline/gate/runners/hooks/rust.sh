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
send_source "$scope" "$(grep -F "/$target\"" "$GREENLINE_RUST_TESTS" | sed -n 's/.*"src_path":"\([^"]*\)".*/\1/p')"
started=$(date +%s)

if ! grep -q RUST_TEST_THREADS "$1"; then # it has a harness of its own, so it counts as one test
    "$@"
    code=$?
    send "$([ $code = 0 ] && echo passed || echo failed)" "${scope}main"
    send end
    exit $code
fi

log=$(mktemp)
"$@" --list 2>/dev/null | sed -n 's/: test$//p' >"$log.names"
shift
{ { "$program" --logfile "$log" "$@" 2>&1 >&3; echo $? >"$log.code"; } | grep -v 'logfile.* is deprecated' >&2; } 3>&1
code=$(cat "$log.code")
# An entry is an outcome, perhaps a message of several lines, and then the name of a listed test.
outcomes=$(awk 'FILENAME == ARGV[1] { listed[$0]; next }
    !outcome { outcome = /^ok / ? "passed" : /^ignored/ ? "skipped" : "failed" }
    $NF in listed { print outcome, $NF; outcome = "" }' "$log.names" "$log")
send took "$(($(date +%s) - started))000 $scope"
[ -z "$outcomes" ] || printf '%s\n' "$outcomes" | send_each "$scope"
[ "$(printf '%s\n' "$outcomes" | grep -c .)" -ge "$(grep -c . "$log.names")" ] && send end
rm -f "$log" "$log.code" "$log.names"
exit $code
