#!/bin/bash
# Go starts each package's test program through this, in that package's folder.

. "$GREENLINE_HOOKS/run.sh"
scope=$("$GREENLINE_GO" list -e -f '{{.ImportPath}}' . 2>/dev/null)::
begin "$scope"

# Only the real harness writes a profile, and only when it has run every test.
folder=$(mktemp -d)
program=$1
shift
"$program" -test.v=true "-test.mutexprofile=$folder/finished" "$@" -test.failfast=false >"$folder/output" 2>&1
code=$?
if has_any "$*" '-test.v=*'; then
    cat "$folder/output"
else
    grep -avE '^(=== (RUN|PAUSE|CONT|NAME) | *--- (PASS|SKIP): )' "$folder/output"
fi

if [ -e "$folder/finished" ] || has_any "$*" '-test.mutexprofile=*'; then
    if ! grep -aq '^testing: warning: no tests to run' "$folder/output"; then
        LC_ALL=C sed -nE 's/.*--- (PASS|FAIL|SKIP): ([^ ]+) \([0-9.]+s\)$/\1 \2/p' "$folder/output" |
            sed 's/^PASS/passed/; s/^FAIL/failed/; s/^SKIP/skipped/' | send_each "$scope"
    fi
    send end
fi
rm -rf "$folder"
exit $code
