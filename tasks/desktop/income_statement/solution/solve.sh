#!/bin/bash
# By mouse and keyboard alone.
set -eu

# What was debited to the accounts from $1 to $2, less what was credited.
net() {
    local counted='Ledger.F2:F999;"posted";Ledger.B2:B999;"<="&DATE(2026;12;31)' side
    for side in C D; do
        printf 'SUMIFS(Ledger.E2:E999;Ledger.%s2:%s999;">=%s";Ledger.%s2:%s999;"<=%s";%s)' \
            $side $side "$1" $side $side "${2:-$1}" "$counted"
        [ $side = D ] || printf -- -
    done
}

formulas="=-($(net 4000))
=$(net 4100)
=B2-B3
=$(net 5000)
=B4-B5
=$(net 6000)
=$(net 6100 6150)
=$(net 6200)
=(Notes.B2-Notes.B3)/Notes.B4*9/12
=B6-SUM(B7:B10)
=$(net 7000)+Notes.B5*Notes.B6/4
=B11-B12
=MAX(0;B13)*Notes.B7
=B13-B14
"
before=$(stat --format %Y ~/accounts.ods)
cua click coordinate=[205,259] , wait duration=1 , type "text=$formulas" , key keys=ctrl+s
while [ "$(stat --format %Y ~/accounts.ods)" = "$before" ]; do sleep 1; done
cua wait duration=3
