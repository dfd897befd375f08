#!/bin/bash
# Go starts each package's test program through this, in that package's folder.

. "$GREENLINE_HOOKS/run.sh"
scope=$("$GREENLINE_GO" list -e -f '{{.ImportPath}}' . 2>/dev/null)::
begin "$scope"
grep -HoE '^func (Test|Example|Fuzz)[^ (]*' -- *_test.go | while IFS=: read -r file declared; do
    send_source "$scope${declared#func }" "$(pwd -P)/$file"
done

# Only the real harness writes a profile, and only when it has run every test.
folder=$(mktemp -d)
program=$1
shift
"$program" -test.v=true "-test.mutexprofile=$folder/finished" "$@" "-test.failfast=${GREENLINE_STOP_EARLY:-0}" >"$folder/output" 2>&1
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
        LC_ALL=C sed -nE 's/^--- [A-Z]+: ([^ ]+) \(([0-9]+)\.([0-9]{2})s\)$/\2\30 \1/p' "$folder/output" |
            while read -r milliseconds name; do send took "$milliseconds $scope$name"; done
    fi
    send end
fi
rm -rf "$folder"
exit $code
